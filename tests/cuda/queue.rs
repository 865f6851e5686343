//! Replay, staging, memory and threads.

use thorndike_engine::{Error, prelude::*};

use crate::gpu;

type Model = (Linear<3, 8>, Tanh, Linear<8, 1>);

/// The weights and the mean loss after `updates` updates, in which the batch, the learning rate and
/// the `factor` of the loss all change.
fn train<D: Device<f32>>(
    device: &D,
    updates: usize,
    factor: impl Fn(usize) -> f64,
) -> (Vec<f32>, f64) {
    let mut model = device.build_module::<Model, f32>();
    let mut adam = Adam::new(&model, Default::default());
    adam.set_max_grad_norm(Some(0.5));
    let mut losses = Total::default();
    for update in 0..updates {
        let x: Tensor<Rank2<16, 3>, f32, D> = device.sample_normal();
        let loss = (model.forward(x.taped()) - 1.0).square().mean::<Rank0, _>() * factor(update);
        losses.try_accumulate(loss.total() / updates as f64).unwrap();
        adam.set_learning_rate(0.05 / (1.0 + update as f64));
        adam.update(&mut model, &loss.backward()).unwrap();
    }
    (model.0.weight.value().as_vec(), losses.read().unwrap())
}

#[track_caller]
fn assert_close((weights, loss): (Vec<f32>, f64), expected: (Vec<f32>, f64)) {
    assert!(weights.iter().zip(&expected.0).all(|(a, b)| (a - b).abs() < 1e-4), "{weights:?}");
    assert!((loss - expected.1).abs() < 1e-4, "{loss} is not {}", expected.1);
}

#[test]
fn a_training_loop_is_replayed_and_never_waits() {
    let (device, _turn) = gpu();
    let before = device.activity();
    let trained = train(&device, 50, |_| 1.0);
    let after = device.activity();
    assert_close(trained, train(&Cpu::default(), 50, |_| 1.0));
    assert!(after.replays - before.replays >= 45, "{before:?} {after:?}");
    // For the weights and the loss, at the end.
    assert_eq!(after.waits - before.waits, 2);
}

#[test]
fn a_host_number_that_changes_is_never_frozen_into_a_graph() {
    let (device, _turn) = gpu();
    let in_steps = |update| 1.0 / (1 + update / 10) as f64;
    assert_close(train(&device, 40, in_steps), train(&Cpu::default(), 40, in_steps));
}

#[test]
fn more_programs_than_are_remembered_still_run() {
    let (device, _turn) = gpu();
    let before = device.activity().replays;
    for term in (0..300).flat_map(|term| [term as f32; 3]) {
        assert_eq!((device.tensor(1.0f32) + term).negate().array(), -1.0 - term);
    }
    assert_eq!(device.activity().replays - before, 300);
}

#[test]
fn threads_share_a_gpu_and_get_the_bits_of_one() {
    let (device, _turn) = gpu();
    let alone = train(&device, 20, |_| 1.0);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(train(&Cuda::default(), 20, |_| 1.0), alone));
        }
    });
}

#[test]
fn threads_with_their_own_queues_replay_as_often_as_one_alone() {
    let (shared, _turn) = gpu();
    let (alone, all_open) = (train(&shared, 20, |_| 1.0), std::sync::Barrier::new(3));
    let (ones, launches) = (shared.tensor([1.0f32]), shared.activity().launches);
    let work = || {
        all_open.wait();
        let device = Cuda::default();
        let before = device.activity().replays;
        let trained = train(&device, 20, |_| 1.0);
        let replays = device.activity().replays - before;
        all_open.wait();
        assert!(trained == alone && replays >= 15, "{replays} replays");
        let mixed = device.tensor([1.0f32]).try_add(ones.clone());
        assert!(matches!(mixed, Err(Error::DeviceMismatch { .. })));
    };
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| AnyDevice::with_own_gpu_queue(work));
        }
    });
    assert_eq!(shared.activity().launches, launches);
    AnyDevice::with_own_gpu_queue(|| ());
    assert_eq!((Cuda::default().tensor([1.0f32]) + ones).array(), [2.0]);
}

#[test]
fn a_loss_that_is_not_finite_moves_nothing() {
    fn check<D: Device<f32>>(device: &D) {
        let mut model = device.build_module::<Linear<2, 1>, f32>();
        let mut adam = Adam::new(&model, Default::default());
        for (input, moves) in [(f32::NAN, false), (f32::INFINITY, false), (1.0, true)] {
            let before = model.weight.value().as_vec();
            let loss =
                model.forward(device.tensor([input, 1.0]).taped()).square().sum::<Rank0, _>();
            let total = loss.total();
            adam.update_if_finite(&mut model, &loss.backward(), &total).unwrap();
            let after = model.weight.value().as_vec();
            assert!(after.iter().all(|weight| weight.is_finite()) && (after != before) == moves);
        }
    }
    check(&gpu().0);
    check(&Cpu::default());
}

#[test]
fn uploads_arrive_in_order_whatever_their_size_and_number() {
    let (device, _turn) = gpu();
    // More than one parcel, and more elements than a grid has threads.
    let values: Vec<_> = (0..1_100_000).map(|i| i as f32).collect();
    let large: Tensor<_, f32, _> = device.tensor_from_slice(&values, (values.len(),));
    assert!((-large).as_vec().iter().zip(&values).all(|(a, b)| *a == -b));

    // Overlapping and unaligned, with kernels between some, and never a wait.
    let mut bytes: Tensor<_, u8, _> = device.zeros_like(&(600,));
    let (mut expected, mut copies) = (vec![0; 600], Vec::new());
    for step in 0..500 {
        let (first, part) = (step * 13 % 590, vec![step as u8; 1 + step % 10]);
        bytes.copy_at(first, &part);
        expected[first..][..part.len()].copy_from_slice(&part);
        if step > 100 && step % 3 != 0 {
            copies.push((bytes.rows(0..599), expected[..599].to_vec()));
        }
    }
    assert!(copies.iter().all(|(copy, expected)| copy.as_vec() == *expected));
    assert!(matches!(
        bytes.try_copy_at(599, &[1, 2]),
        Err(Error::IndexOutOfRange { index: 600, .. })
    ));
}

#[test]
fn a_bad_index_is_refused_at_once_and_a_good_one_costs_no_wait() {
    let (device, _turn) = gpu();
    let x = device.tensor([[1.0f32, 2.0, 0.0], [4.0, 3.0, 5.0]]);
    let waits = device.activity().waits;
    let picked = x.clone().select(x.argmax()) + x.clone().select(device.tensor([0u32, 1]));
    assert_eq!((device.activity().waits, picked.array()), (waits, [3.0, 8.0]));

    let mut rewritten = device.tensor([0u32, 0]);
    rewritten.copy_at(1, &[3]);
    for index in [rewritten, device.tensor([0.0f32, 3.0]).to_dtype()] {
        assert!(matches!(
            x.clone().try_select(index),
            Err(Error::IndexOutOfRange { index: 3, len: 3, .. })
        ));
    }
    assert_eq!(x.select(device.tensor([2.0f32, 1.0]).to_dtype()).array(), [0.0, 3.0]);
}

#[test]
fn too_large_a_tensor_is_an_error_with_its_size_and_work_goes_on() {
    let (device, _turn) = gpu();
    // Its operand is spare by the time that memory runs out, while the op is still queued.
    let kept = device.tensor([1.0f32, 2.0]) * 2.0;
    let error = ZerosTensor::<f32>::try_zeros_like(&device, &(1 << 40,)).unwrap_err();
    assert!(
        error.to_string().starts_with("out of GPU memory: could not allocate 4398046511104 bytes")
    );
    assert_eq!(kept.array(), [2.0, 4.0]);

    let any = AnyDevice::cuda(0, Cpu::default(), Precision::F32).unwrap();
    let panicking = || ZerosTensor::<u8>::zeros_like(&any, &(usize::MAX,));
    assert!(matches!(
        any.catching_gpu_errors(panicking),
        Err(Error::OutOfGpuMemory { bytes: usize::MAX, .. })
    ));
}

#[test]
fn tensors_move_between_all_devices_and_do_not_mix() {
    let _turn = gpu();
    let open = |index| AnyDevice::cuda(index, Cpu::default(), Precision::F32);
    let mut devices: Vec<_> = (0..2).map_while(|index| open(index).ok()).collect();
    devices.push(AnyDevice::cpu(Cpu::default(), Precision::F32));
    let mut x = devices[devices.len() - 1].tensor([1.0f32, 2.0]);
    for device in &devices {
        let moved = x.to_device(device);
        assert!(matches!(moved.clone().try_add(x), Err(Error::DeviceMismatch { .. })));
        x = moved * 2.0;
    }
    assert_eq!(x.array(), [1.0, 2.0].map(|x| x * (1 << devices.len()) as f32));
    assert!(open(1000).unwrap_err().to_string().contains("there is no GPU 1000"));
}
