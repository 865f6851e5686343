//! Building, cloning, walking and running models.

use thorndike_engine::nn::modules::{self, Dense};
use thorndike_engine::{Error, prelude::*};

use crate::device::{TestDevice, TestDtype, TestTensor};
use crate::fixture::state_dict;

type Mlp = (Linear<3, 20>, ReLU, Linear<20, 9>, Tanh, Linear<9, 2>, Sigmoid);

#[test]
fn linear_takes_one_item_a_fixed_batch_or_a_run_time_batch() {
    let dev = TestDevice::default();
    let mut layer = dev.build_module::<Linear<3, 2>, TestDtype>();
    layer.weight.set(&dev.tensor([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]));
    layer.bias.set(&dev.tensor([0.5, -0.5]));
    let x = dev.tensor([1.0, 0.0, -2.0]);
    assert_eq!(layer.forward(x.clone()).array(), [-4.5, -8.5]);
    assert_eq!(layer.forward(x.clone().broadcast::<Rank2<2, 3>, _>()).array(), [[-4.5, -8.5]; 2]);
    let batch = x.broadcast_like(&(5, Const::<3>));
    assert_eq!(layer.forward_mut(batch).shape(), (5, Const::<2>));

    let wrong: TestTensor<(usize, usize)> = dev.zeros_like(&(5, 4));
    let error = layer.try_forward(wrong).unwrap_err();
    assert_eq!(error.to_string(), "linear: shapes [5, 4] and [3, 2] do not match");
}

#[test]
fn parameters_have_pytorchs_names_shapes_and_initial_range() {
    let model = TestDevice::default()
        .build_module::<(Linear<100, 50>, (ReLU, Linear<50, 2>), Softmax), TestDtype>();
    let parameters = model.named_parameters();
    let listed: Vec<_> = parameters.iter().map(|p| (&*p.name, p.parameter.dims())).collect();
    let names = ["0.weight", "0.bias", "1.1.weight", "1.1.bias"];
    let dims = [vec![50, 100], vec![50], vec![2, 50], vec![2]];
    assert!(listed.into_iter().eq(names.into_iter().zip(dims)));
    assert_eq!(model.num_parameters(), 5152);
    let weight = model.0.weight.value();
    let range = [-weight.clone().min::<Rank0, _>().array(), weight.max::<Rank0, _>().array()];
    assert!(range.iter().all(|reach| (0.099..=0.1).contains(reach)), "{range:?}");

    let output = model.forward(TestDevice::default().tensor([1.0; 100]));
    assert!((output.sum::<Rank0, _>().array() - 1.0).abs() < 1e-6);
}

#[test]
fn both_spellings_and_run_time_sizes_build_the_same_model() {
    let from_builder = Cpu::seed_from_u64(5).build_module::<(Linear<3, 4>, Tanh), f32>();
    let from_module: (modules::Linear<3, 4>, Tanh) = BuildModule::build(&Cpu::seed_from_u64(5));
    let any = AnyDevice::cpu(Cpu::seed_from_u64(5), Precision::F32);
    let at_run_time = (Dense::<_, _, AnyFloat, _>::new(&any, 3, 4).unwrap(), Tanh);
    assert_eq!(state_dict(&from_builder), state_dict(&from_module));
    assert_eq!(state_dict(&from_builder), state_dict(&at_run_time));
}

#[test]
fn fusing_an_activation_into_its_layer_changes_no_bit() {
    let dev = Cpu::default();
    let mut model = dev.build_module::<Mlp, f32>();
    let x: Tensor<Rank2<11, 3>> = dev.sample_normal();
    let apart =
        model.4.forward(model.2.forward(model.0.forward(x.trace()).relu()).tanh()).sigmoid();
    let outputs = [model.forward(x.trace()), model.forward_mut(x.trace()), apart];
    let [fused, fused_mut, apart] = outputs.map(|y| {
        let (values, gradients) = (y.as_vec(), y.square().sum::<Rank0, _>().backward());
        (values, gradients.get(&x).as_vec(), gradients.get(&model.0.weight).as_vec())
    });
    assert!(fused == apart && fused_mut == apart);

    // Only the activation next to the layer is absorbed.
    let twice = (Tanh, model.0.clone(), Tanh, Tanh).forward(x.clone());
    assert_eq!(twice.array(), model.0.forward(x.tanh()).tanh().tanh().array());
}

#[test]
fn a_row_gives_the_same_bits_alone_as_in_a_batch() {
    let dev = Cpu::default();
    let model = dev.build_module::<Mlp, f32>();
    let x: Tensor<Rank2<37, 3>> = dev.sample_normal();
    let alone: Vec<_> =
        (0..37).flat_map(|row| model.forward(x.rows(row..row + 1)).as_vec()).collect();
    assert_eq!(model.forward(x).as_vec(), alone);
}

#[test]
fn a_cloned_model_is_independent() {
    let dev = TestDevice::default();
    let mut online = dev.build_module::<Mlp, TestDtype>();
    let mut target = online.clone();
    let (before, snapshot) = (state_dict(&online), online.0.bias.value());
    let x: TestTensor<Rank2<4, 3>> = dev.sample_normal();
    let gradients = online.forward(x.taped()).sum::<Rank0, _>().backward();
    assert_eq!(gradients.try_get(&target.0.weight).unwrap_err(), Error::NoGradient);

    let mut sgd = Sgd::new(&online, SgdConfig::default());
    assert!(matches!(sgd.update(&mut target, &gradients), Err(Error::ModelMismatch { .. })));
    sgd.update(&mut online, &gradients).unwrap();
    assert_ne!(state_dict(&online), before);
    assert_eq!(state_dict(&target), before);
    assert_ne!(snapshot.array(), online.0.bias.value().array());
}

#[test]
fn a_soft_update_blends_or_copies_exactly() {
    let dev = Cpu::default();
    let source = Parameter::new(&dev.tensor([8.0f32, 1e-9]));
    let mut target = Parameter::new(&dev.tensor([4.0f32, 1e9]));
    target.soft_update(&source, 0.25).unwrap();
    assert_eq!(target.value().array(), [5.0, 0.75e9]);
    target.soft_update(&source, 1.0).unwrap();
    assert_eq!(target.value().array(), [8.0, 1e-9]);

    let [mut wide, tall] = [(2, 3), (3, 2)].map(|(i, o)| Dense::<_, _>::new(&dev, i, o).unwrap());
    assert!(matches!(wide.soft_update(&tall, 0.5), Err(Error::ModelMismatch { .. })));
}

#[test]
fn a_weight_used_directly_gets_the_gradient_that_its_layer_gives() {
    let dev = TestDevice::default();
    let layer = dev.build_module::<Linear<3, 2>, TestDtype>();
    let x: TestTensor<Rank2<4, 3>> = dev.sample_normal();
    let direct = x.clone().matmul(layer.weight.on_tape::<OwnedTape>().transpose());
    let [direct, layered] = [direct, layer.forward(x.taped())]
        .map(|y| y.sum::<Rank0, _>().backward().get(&layer.weight).array());
    assert_eq!(direct, layered);
}

#[test]
fn a_frozen_model_passes_gradients_on_and_gets_none() {
    let dev = TestDevice::default();
    let mut layer = dev.build_module::<Linear<2, 1>, TestDtype>();
    let x = dev.tensor([1.0, 2.0]);
    for frozen in [true, false] {
        layer.set_frozen(frozen);
        let gradients = layer.forward(x.trace()).sum::<Rank0, _>().backward();
        assert_eq!([gradients.get(&x).array()], layer.weight.value().array());
        assert_eq!(gradients.try_get(&layer.weight).is_err(), frozen);
    }
}

#[test]
fn threads_can_share_a_model() {
    fn assert_shareable<T: Send + Sync>(_: &T) {}
    let dev = Cpu::default();
    let model = dev.build_module::<Mlp, f32>();
    let x: Tensor<Rank2<4, 3>> = dev.sample_normal();
    assert_shareable(&(
        &dev,
        x.trace(),
        Gradients::default(),
        Adam::new(&model, Default::default()),
    ));
    let expected = model.forward(x.clone()).array();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                (0..100).for_each(|_| assert_eq!(model.forward(x.clone()).array(), expected))
            });
        }
    });
}
