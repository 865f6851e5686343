//! Making tensors, reading them, and what is refused.

use thorndike_engine::{Error, prelude::*};

use crate::device::{TestDevice, TestDtype, TestTensor};

fn message<T>(result: Result<T, Error>) -> String {
    result.err().expect("an error").to_string()
}

#[test]
fn every_element_type_round_trips() {
    let dev = TestDevice::default();
    assert_eq!(dev.tensor([[0.1f64], [0.2]]).array(), [[0.1], [0.2]]);
    assert_eq!(dev.tensor([u32::MAX, 0]).array(), [u32::MAX, 0]);
    assert_eq!(dev.tensor([true, false]).to_dtype::<f32>().array(), [1.0, 0.0]);
    assert_eq!(dev.tensor([255u8, 3]).rows(0..1).to_dtype::<f64>().as_vec(), [255.0]);
    let ones: TestTensor<(usize, Const<2>)> = dev.ones_like(&(3, Const));
    assert_eq!((ones.shape(), ones.as_vec()), ((3, Const), vec![1.0; 6]));
    assert_eq!(format!("{:?}", dev.tensor([[1.5f32, 2.0]])), "Tensor[1, 2] [1.5, 2.0]");
}

#[test]
fn writing_in_place_leaves_clones_alone() {
    let mut x = TestDevice::default().tensor([1.0 as TestDtype, 2.0]);
    let before = x.clone();
    x.copy_from(&[3.0, 4.0]);
    assert_eq!((before.array(), x.array()), ([1.0, 2.0], [3.0, 4.0]));
}

#[test]
fn samples_have_the_right_moments_and_follow_the_seed() {
    let moments = |x: Tensor<Rank1<100_000>, f64>| {
        [x.clone().mean::<Rank0, _>().array(), x.square().mean::<Rank0, _>().array()]
    };
    let dev = Cpu::seed_from_u64(1);
    let [mean, square] = moments(dev.sample_normal());
    assert!(mean.abs() < 0.01 && (square - 1.0).abs() < 0.02, "{mean} {square}");
    let [mean, square] = moments(dev.sample_uniform());
    assert!((mean - 0.5).abs() < 0.005 && (square - 1.0 / 3.0).abs() < 0.005, "{mean} {square}");

    let draws = |seed| {
        let dev = Cpu::seed_from_u64(seed);
        [(); 2].map(|()| SampleTensor::<f32>::sample_normal::<Rank1<4>>(&dev).array())
    };
    assert_eq!(draws(1), draws(1));
    assert!(draws(1)[0] != draws(1)[1] && draws(1)[1] != draws(2)[0]);
}

#[test]
fn run_time_mismatches_name_the_op_and_both_shapes() {
    let dev = Cpu::default();
    let zeros = |rows: usize, columns: usize| -> Tensor<_> { dev.zeros_like(&(rows, columns)) };
    assert_eq!(
        message(zeros(3, 1).try_sub(zeros(1, 3))),
        "sub: shapes [3, 1] and [1, 3] do not match"
    );
    assert_eq!(
        message(zeros(2, 3).try_matmul(zeros(4, 2))),
        "matmul: shapes [2, 3] and [4, 2] do not match"
    );
    assert_eq!(
        message(zeros(2, 3).try_reshape::<Rank1<5>>()),
        "reshape: shapes [2, 3] and [5] do not match"
    );
    let stretched = zeros(2, 3).try_broadcast_like::<_, Axis<0>>(&(5, 2, 4));
    assert_eq!(message(stretched), "broadcast: shapes [2, 3] and [5, 2, 4] do not match");
    let index = dev.tensor_from_slice(&[0, 3], (2,));
    assert_eq!(
        message(zeros(2, 3).try_select(index)),
        "select: index 3 is outside an axis of length 3"
    );
    assert_eq!(message(zeros(2, 3).try_rows(1..3)), "rows: index 2 is outside an axis of length 2");
    assert_eq!(
        message(zeros(1, 2).try_copy_from(&[1.0])),
        "copy_from: shapes [1, 2] and [1] do not match"
    );

    let [single, double]: [Tensor<Rank0, AnyFloat, _>; 2] = [Precision::F32, Precision::F64]
        .map(|precision| AnyDevice::cpu(dev.clone(), precision).zeros());
    assert_eq!(message(single.try_add(double)), "add: one operand is f32 and the other is f64");
}

#[test]
fn an_impossible_size_is_an_error() {
    let dev = Cpu::default();
    let shape = (usize::MAX / 2, 8);
    assert!(message(ZerosTensor::<f32>::try_zeros_like(&dev, &shape)).starts_with("out of memory"));
    assert!(
        message(SampleTensor::<f32>::try_sample_normal_like(&dev, &shape))
            .starts_with("out of memory")
    );
}

#[test]
fn empty_tensors_have_sums_and_gradients_but_no_maximum() {
    let dev = TestDevice::default();
    let empty: TestTensor<(usize, usize)> = dev.zeros_like(&(2, 0));
    let right: TestTensor<(usize, usize)> = dev.zeros_like(&(0, 3));
    let product = empty.trace().matmul(right.trace());
    assert_eq!(product.as_vec(), [0.0; 6]);
    assert_eq!(product.sum::<Rank0, _>().backward().get(&right).shape(), (0, 3));
    assert_eq!(empty.clone().sum::<_, Axis<1>>().as_vec(), [0.0; 2]);
    assert_eq!(empty.clone().max::<_, Axis<0>>().shape(), (0,));
    assert_eq!(message(empty.try_argmax()), "argmax: the axis is empty");
    assert_eq!(message(empty.clone().try_max::<_, Axis<1>>()), "max: the axis is empty");
    assert_eq!(message(empty.try_mean::<Rank0, _>()), "mean: the axis is empty");
}

#[test]
fn sums_of_every_length_and_width_are_right() {
    let dev = Cpu::default();
    for (rows, columns) in (1..100).flat_map(|n| [(n, 3), (3, n), (n, 1)]) {
        let values: Vec<f32> = (0..rows * columns).map(|i| i as f32).collect();
        let x: Tensor<_> = dev.tensor_from_slice(&values, (rows, columns));
        let across: Vec<f32> = values.chunks(columns).map(|row| row.iter().sum()).collect();
        let down: Vec<f32> =
            (0..columns).map(|c| values[c..].iter().step_by(columns).sum()).collect();
        assert_eq!(x.clone().sum::<_, Axis<1>>().as_vec(), across);
        assert_eq!(x.clone().sum::<_, Axis<0>>().as_vec(), down);
        assert_eq!(x.transpose().sum::<_, Axis<1>>().as_vec(), down);
    }
}

#[test]
fn a_number_may_stand_on_the_left_of_an_operator() {
    let dev = TestDevice::default();
    let x: Tensor<_, TestDtype, _> = dev.tensor([2.0, 4.0]);
    let y = (1.0 - x.trace()) * (8.0 / x.trace()) + (1.0 + 3.0 * x.trace());
    assert_eq!(y.array(), [3.0, 7.0]);
    assert_eq!(y.sum::<Rank0, _>().backward().get(&x).array(), [1.0, 2.5]);
    let any: Tensor<Rank1<1>, AnyFloat, _> = crate::device::any_device(0, Precision::F32).ones();
    assert_eq!((3.0 - any).square().as_vec(), [4.0]);
}

#[test]
fn a_parameter_and_its_gradient_are_read_in_pytorchs_layout() {
    let dev = TestDevice::default();
    let mut layer = dev.build_module::<Linear<3, 2>, TestDtype>();
    layer.weight.set(&dev.tensor([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]));
    assert_eq!(layer.weight.array(), [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]);
    assert_eq!(layer.weight.as_vec(), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    let x: Tensor<_, TestDtype, _> = dev.tensor([1.0, 2.0, 3.0]);
    let gradients = layer.forward(x.taped()).sum::<Rank0, _>().backward();
    let weight = layer.named_parameters()[0].parameter;
    assert_eq!(gradients.get(weight), [1.0, 2.0, 3.0, 1.0, 2.0, 3.0]);
    assert_eq!(gradients.norm(&layer).unwrap().read().unwrap(), 30f64.sqrt());

    let mut sgd = Sgd::new(&layer, Default::default());
    sgd.set_max_grad_norm(Some(1.0));
    for is_tracked in [true, false] {
        sgd.track_grad_norm(is_tracked);
        sgd.update(&mut layer, &gradients).unwrap();
        let norm = sgd.grad_norm().map(|norm| norm.read().unwrap());
        assert_eq!(norm, is_tracked.then_some(30f64.sqrt()));
    }
}

#[test]
fn any_number_of_matrices_are_joined_and_each_gets_its_gradient() {
    let dev = TestDevice::default();
    let column = |values: &[TestDtype]| -> Tensor<_, TestDtype, _> {
        dev.tensor_from_slice(values, (values.len(), 1))
    };
    let parts = [column(&[1.0]), column(&[2.0, 3.0]), column(&[4.0])];
    let joined = Tensor::concat_all_rows(&parts.each_ref().map(Tensor::trace));
    assert_eq!(joined.as_vec(), [1.0, 2.0, 3.0, 4.0]);
    assert_eq!(joined.square().sum::<Rank0, _>().backward().get(&parts[1]).as_vec(), [4.0, 6.0]);
    let wide = Tensor::concat_all_columns(&[&parts[1]; 3].map(Tensor::clone));
    assert_eq!(wide.as_vec(), [2.0, 2.0, 2.0, 3.0, 3.0, 3.0]);
    assert!(Tensor::try_concat_all_columns(&parts).is_err());
    assert!(Tensor::try_concat_all_rows(&parts[..0]).is_err());
}
