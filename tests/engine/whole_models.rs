//! What can be done to any model: casts, moves, resets, target updates and training behaviour.

use std::num::NonZeroUsize;

use thorndike_engine::{Error, nn::modules, prelude::*};

use crate::device::{TestDevice, TestDtype, TestTensor, any_device, values};
use crate::fixture::{assert_close, state_dict};

#[derive(Clone)]
struct Scaled<const N: usize, E = f32, D = Cpu> {
    inner: modules::Linear<N, N, E, D>,
    scale: Parameter<Rank0, E, D>,
    label: &'static str,
}

tensor_collection!(Scaled<const N> { inner, scale; label });

type Images =
    (Conv2D<1, 2, 2>, BatchNorm2D<2>, Dropout<25>, Repeated<Residual<Conv2D<2, 2, 1>>, 2>);
type Zoo =
    (Images, Embedding<3, 4>, Transformer<4, 2, 1, 1, 2>, SplitInto<(GRU<4, 2>, LSTM<4, 2>)>);

#[test]
fn a_cast_of_a_model_is_a_cast_of_each_element() {
    let dev = TestDevice::default();
    let custom = Scaled::<2, f64, _> {
        inner: BuildModule::build(&dev),
        scale: Parameter::new(&dev.tensor(0.1)),
        label: "kept",
    };
    let model = (dev.build_module::<Zoo, f64>(), custom);
    let single = model.to_dtype::<f32>();
    let mut expected = state_dict(&model);
    expected.values_mut().flatten().for_each(|value| *value = (*value as f32).into());
    assert!(state_dict(&single) == expected && state_dict(&model) != expected);
    assert_eq!((single.1.scale.value().array(), single.1.label), (0.1f32, "kept"));
    assert_eq!(state_dict(&single.to_dtype::<f64>()), expected);
}

#[test]
fn a_moved_model_gives_the_same_output_and_is_independent() {
    let (cpu, dev) = (Cpu::seed_from_u64(3), TestDevice::default());
    let model = cpu.build_module::<Images, f64>();
    let x: Tensor<Rank4<2, 1, 3, 3>, f64> = cpu.sample_normal();
    let before = model.forward(x.clone()).as_vec();
    let mut moved = model.to_device(&dev);
    assert_close("output", &moved.forward(x.to_device(&dev)).as_vec(), &before, 1e-12);
    moved.reset_params();
    assert_eq!(model.forward(x).as_vec(), before);

    let [single, double] =
        [Precision::F32, Precision::F64].map(|precision| any_device(0, precision));
    let layer = double.build_module::<Linear<2, 1>, AnyFloat>().to_device(&single);
    let x: Tensor<Rank1<2>, AnyFloat, _> = double.ones();
    assert!(matches!(layer.try_forward(x.clone()), Err(Error::DtypeMismatch { .. })));
    assert!(layer.try_forward(x.to_device(&single)).is_ok());
}

#[test]
fn blas_is_a_device_of_its_own_or_says_how_to_get_it() {
    match AnyDevice::blas(Cpu::default(), Precision::F32) {
        Err(error) => {
            assert!(!cfg!(feature = "cblas") && error.to_string().contains("`--features cblas`"))
        }
        Ok(blas) => {
            let cpu = AnyDevice::cpu(Cpu::default(), Precision::F32);
            let x: Tensor<Rank2<300, 700>, AnyFloat, _> = cpu.sample_normal();
            let moved = x.to_device(&blas);
            assert!(matches!(x.clone().try_add(moved.clone()), Err(Error::DeviceMismatch { .. })));
            let [ours, theirs] = [x, moved].map(|x| x.clone().matmul(x.transpose()).as_vec());
            assert_close("product", &theirs, &ours, 1e-3);
            assert!(ours != theirs, "the library adds in another order");
        }
    }
}

#[test]
fn a_reset_draws_what_a_new_model_would_and_keeps_the_optimizer() {
    let dev = TestDevice::seed_from_u64(1);
    let mut model = dev.build_module::<Images, TestDtype>();
    let (first, mut sgd) = (state_dict(&model), Sgd::new(&model, Default::default()));
    let x: TestTensor<Rank3<1, 3, 3>> = dev.ones();
    model.forward(x.clone());
    model.1.running_mean.set(&dev.ones());
    model.reset_params();
    let twin = TestDevice::seed_from_u64(1);
    let [_, second] = [(); 2].map(|()| state_dict(&twin.build_module::<Images, TestDtype>()));
    assert!(state_dict(&model) == second && second != first);
    let gradients = model.forward_mut(x.taped()).sum::<Rank0, _>().backward();
    sgd.update(&mut model, &gradients).unwrap();

    let mut given = Parameter::new(&dev.tensor([1.0f32, 2.0]));
    given.set(&dev.zeros());
    given.reset_params();
    assert_eq!(given.value().array(), [1.0, 2.0]);
}

#[test]
fn a_target_update_copies_statistics_and_a_forward_pass_leaves_them_alone() {
    let dev = TestDevice::default();
    let mut online = dev.build_module::<BatchNorm2D<1>, TestDtype>();
    let mut target = online.clone();
    online.running_mean.set(&dev.tensor([5.0]));
    online.bias.set(&dev.tensor([8.0]));
    target.soft_update(&online, 0.25).unwrap();
    assert_close("output", &values(&target.forward(dev.tensor([[[5.0]]]))), &[2.0], 1e-6);
    assert_eq!((target.running_mean.value().array(), target.bias.value().array()), ([5.0], [2.0]));
    assert_eq!(target.num_parameters(), 2);
}

#[test]
fn dropout_acts_only_in_training_keeps_the_mean_and_follows_the_seed() {
    let run = |seed| {
        let dev = TestDevice::seed_from_u64(seed);
        let mut layer = dev.build_module::<Dropout<75>, TestDtype>();
        let x: TestTensor<Rank1<20_000>> = dev.ones();
        assert_eq!(layer.forward(x.clone()).as_vec(), x.as_vec());
        let y = layer.forward_mut(x.trace());
        assert!(y.as_vec().iter().all(|y| [0.0, 4.0].contains(y)));
        assert!((y.clone().mean::<Rank0, _>().array() - 1.0).abs() < 0.04);
        assert_eq!(y.clone().sum::<Rank0, _>().backward().get(&x).as_vec(), y.as_vec());
        assert_ne!(layer.forward_mut(x.clone()).as_vec(), y.as_vec());
        assert_eq!(x.clone().dropout(&dev, 0.0).as_vec(), x.as_vec());
        assert_eq!(x.dropout(&dev, 1.0).sum::<Rank0, _>().array(), 0.0);
        y.as_vec()
    };
    assert!(run(1) == run(1) && run(1) != run(2));
}

#[test]
fn a_restored_random_state_repeats_the_draws() {
    let (first, second) = (any_device(1, Precision::F32), any_device(2, Precision::F32));
    let draw = |dev: &AnyDevice| SampleTensor::<f32>::sample_normal::<Rank1<3>>(dev).array();
    assert_ne!(draw(&first), draw(&second));
    second.set_random_state(first.random_state());
    assert_eq!(draw(&first), draw(&second));
}

#[test]
fn ops_large_enough_to_share_have_the_same_bits_on_any_number_of_threads() {
    type Body =
        (Conv2D<3, 23, 3, 1, 1>, BatchNorm2D<23>, Tanh, MaxPool2D<3, 1, 1>, AvgPool2D<2, 1>);
    type Model = (
        Body,
        Conv2D<23, 5, 3, 2>,
        Flatten2D,
        LayerNorm1D<2205>,
        Linear<2205, 700>,
        ReLU,
        Linear<700, 1>,
    );
    let train = |threads| {
        let dev = Cpu::default().with_threads(NonZeroUsize::new(threads).unwrap());
        let mut model = dev.build_module::<Model, f32>();
        let x: Tensor<Rank4<3, 3, 45, 45>> = dev.sample_normal();
        let gradients = model.forward_mut(x.trace()).square().sum::<Rank0, _>().backward();
        Adam::new(&model, Default::default()).update(&mut model, &gradients).unwrap();
        (
            gradients.get(&x).as_vec(),
            gradients.get(&model.0.0.weight).as_vec(),
            model.4.weight.value().as_vec(),
        )
    };
    let expected = train(1);
    assert!(train(2) == expected && train(5) == expected);
}

#[test]
fn layers_refuse_what_they_cannot_take() {
    fn message<T>(result: Result<T, Error>) -> String {
        result.err().expect("an error").to_string()
    }
    let dev = TestDevice::default();
    let zeros = |a: usize, b: usize, c: usize| -> TestTensor<_> { dev.zeros_like(&(a, b, c)) };
    let (conv, mut norm, table, attention, residual) = dev.build_module::<(
        Conv2D<2, 3, 3>,
        BatchNorm2D<2>,
        Embedding<3, 2>,
        MultiHeadAttention<4, 2>,
        Residual<Conv2D<1, 1, 2>>,
    ), TestDtype>();
    let errors = [
        (
            message(conv.try_forward(zeros(1, 4, 4))),
            "conv2d: shapes [1, 4, 4] and [3, 2, 3, 3] do not match",
        ),
        (
            message(conv.try_forward(zeros(2, 4, 2))),
            "conv2d: shapes [2, 4, 2] and [3, 2, 3, 3] do not match",
        ),
        (
            message(zeros(1, 4, 4).try_max_pool2d(2, 0, 0)),
            "max_pool2d: the stride is 0, but must be from 1 to 65536",
        ),
        (
            message(norm.try_forward(zeros(3, 2, 2))),
            "batch_norm: shapes [3, 2, 2] and [2] do not match",
        ),
        (
            message(norm.try_forward_mut(zeros(3, 2, 2))),
            "batch_norm: shapes [3, 2, 2] and [2] do not match",
        ),
        (
            message(norm.try_forward_mut(zeros(2, 1, 1))),
            "batch_norm: training needs at least two values for each channel",
        ),
        (
            message(table.try_forward(dev.tensor([3]))),
            "embedding: index 3 is outside an axis of length 3",
        ),
        (
            message(attention.try_forward((zeros(1, 2, 4), zeros(2, 2, 4), zeros(2, 2, 4)))),
            "attention: shapes [1, 2, 4] and [2, 2, 4] do not match",
        ),
        (
            message(modules::Attention::<_, _, f32, _>::new(&dev, 5, 2)),
            "attention: 2 heads cannot share 5 features",
        ),
        (
            message(residual.try_forward(zeros(1, 3, 3))),
            "residual: shapes [1, 2, 2] and [1, 3, 3] do not match",
        ),
        (
            message(modules::Dropout::new(&dev, 1.5)),
            "dropout: the probability is 1.5, but must be from 0 to 1",
        ),
        (
            message(zeros(1, 2, 3).try_slice((.., 3.., ..))),
            "slice: the range 3..2 ends before it starts",
        ),
        (
            message(vec![zeros(1, 2, 3), zeros(1, 3, 2)].try_stack()),
            "stack: shapes [1, 2, 3] and [1, 3, 2] do not match",
        ),
    ];
    errors.into_iter().for_each(|(found, expected)| assert_eq!(found, expected));
    assert_eq!(norm.running_var.value().array(), [1.0; 2]);
}
