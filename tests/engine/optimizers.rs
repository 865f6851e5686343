//! Whole training steps against PyTorch.

use thorndike_engine::{nn::modules, prelude::*};

use crate::device::{TestDevice, TestDtype};
use crate::fixture::{assert_close, devices, pytorch, state_dict};

fn optimizer(name: &str, model: &dyn TensorCollection) -> Box<dyn Optimizer> {
    let sgd = |momentum, weight_decay| {
        Box::new(Sgd::new(model, SgdConfig { lr: 0.1, momentum, weight_decay }))
    };
    let adam = |config| Box::new(Adam::new(model, config));
    let fast = AdamConfig { lr: 0.01, ..Default::default() };
    let l2 = Some(WeightDecay::L2(0.05));
    let mut optimizer: Box<dyn Optimizer> = match name {
        "sgd" | "sgd_clipped" => sgd(None, None),
        "sgd_classic_l2" => sgd(Some(Momentum::Classic(0.8)), l2),
        "sgd_nesterov" => sgd(Some(Momentum::Nesterov(0.8)), None),
        "adam" => adam(AdamConfig::default()),
        "adam_l2" => adam(AdamConfig { betas: [0.8, 0.9], eps: 1e-3, weight_decay: l2, ..fast }),
        "adam_decoupled" => {
            adam(AdamConfig { weight_decay: Some(WeightDecay::Decoupled(0.05)), ..fast })
        }
        "adam_clipped" => adam(AdamConfig { eps: 1e-3, ..fast }),
        "rmsprop" => Box::new(RMSprop::new(model, Default::default())),
        "rmsprop_centered" => Box::new(RMSprop::new(
            model,
            RMSpropConfig {
                lr: 0.02,
                alpha: 0.8,
                eps: 1e-3,
                momentum: Some(0.7),
                centered: true,
                weight_decay: l2,
            },
        )),
        _ => panic!("no optimiser is called {name}"),
    };
    optimizer.set_max_grad_norm(name.ends_with("clipped").then_some(0.05));
    optimizer
}

#[test]
fn five_updates_match_pytorch() {
    type Model = (Linear<3, 4>, ReLU, Linear<4, 3>, Tanh, Linear<3, 2>, Sigmoid);
    let recorded = pytorch().training;
    assert_eq!(recorded.trained.len(), 10);
    for (dev, tolerance) in devices() {
        let x = dev.tensor_from_slice(&recorded.x, Rank2::<5, 3>::default());
        let y = dev.tensor_from_slice(&recorded.y, Rank2::<5, 2>::default());
        for (name, expected) in &recorded.trained {
            let mut model = dev.build_module::<Model, AnyFloat>();
            for named in model.named_parameters_mut() {
                named.parameter.set_values(&recorded.initial[&named.name]).unwrap();
            }
            let mut optimizer = optimizer(name, &model);
            for _ in 0..5 {
                let gradients = mse_loss(model.forward(x.trace()), y.clone()).backward();
                optimizer.update(&mut model, &gradients).unwrap();
            }
            for (key, values) in state_dict(&model) {
                assert_close(&format!("{name} {key}"), &values, &expected[&key], tolerance);
            }
        }
    }
}

#[test]
fn parameters_without_a_gradient_are_named_and_nothing_changes() {
    let dev = TestDevice::default();
    let mut model = dev.build_module::<(Linear<2, 2>, Linear<2, 2>), TestDtype>();
    let before = state_dict(&model);
    let gradients = model.0.forward(dev.tensor([1.0, 2.0]).taped()).sum::<Rank0, _>().backward();
    let error = Adam::new(&model, Default::default()).update(&mut model, &gradients).unwrap_err();
    assert_eq!(error.to_string(), "these parameters got no gradient: 1.weight, 1.bias");
    assert_eq!(state_dict(&model), before);
}

#[test]
fn the_learning_rate_can_change_and_clipping_handles_huge_gradients() {
    let mut weight = Parameter::new(&TestDevice::default().tensor(0.0 as TestDtype));
    let mut sgd = Sgd::new(&weight, SgdConfig::default());
    sgd.set_learning_rate(0.5);
    sgd.set_max_grad_norm(Some(2.0));
    let gradients = (weight.on_tape::<OwnedTape>() * 1e30).backward();
    sgd.update(&mut weight, &gradients).unwrap();
    assert!((weight.value().array() + 1.0).abs() < 1e-6);
}

#[test]
fn a_restored_optimizer_goes_on_bit_for_bit_and_a_wrong_state_is_refused() {
    let dev = TestDevice::default();
    let x: Tensor<Rank2<5, 3>, f32, _> = dev.sample_normal();
    let step = |model: &mut (modules::Linear<3, 2, f32, _>, Tanh),
                optimizer: &mut dyn Optimizer| {
        let gradients = model.forward(x.trace()).square().sum::<Rank0, _>().backward();
        optimizer.update(model, &gradients).unwrap();
        gradients.get(&model.0.weight).as_vec()
    };
    for name in ["adam", "sgd_nesterov"] {
        let mut model = dev.build_module::<(Linear<3, 2>, Tanh), f32>();
        let mut first = optimizer(name, &model);
        assert_eq!(first.state(&model).unwrap().moments[0].1, [0.0; 6]);
        let gradient: Vec<_> = step(&mut model, &mut *first).into_iter().map(f64::from).collect();
        let state = first.state(&model).unwrap();
        let (moment, share) = if name == "adam" { ("mean", 0.1) } else { ("velocity", 1.0) };
        assert_eq!((state.updates, &state.moments[0].0), (1, &format!("0.weight.{moment}")));
        let expected: Vec<_> = gradient.iter().map(|gradient| gradient * share).collect();
        assert_close(name, &state.moments[0].1, &expected, 1e-6);

        let mut copy = model.clone();
        let mut second = optimizer(name, &copy);
        second.set_state(&copy, &state).unwrap();
        let mut short = state.clone();
        short.moments[0].1.pop();
        let error = second.set_state(&copy, &short).unwrap_err().to_string();
        assert_eq!(error, format!("tensor `0.weight.{moment}` has 5 values, not 6"));
        assert!(second.set_state(&copy, &OptimizerState::default()).is_err());
        assert!(second.set_state(&model, &state).is_err());
        for _ in 0..3 {
            step(&mut model, &mut *first);
            step(&mut copy, &mut *second);
        }
        assert_eq!(state_dict(&copy), state_dict(&model));
    }
}
