//! The engine by itself.

use thorndike::engine::{Error, nn::modules, prelude::*};

#[derive(Clone)]
struct Line<E = f32, D = Cpu> {
    fit: modules::Linear<1, 1, E, D>,
}

tensor_collection!(Line { fit } + BuildModule);

#[test]
fn a_struct_of_layers_is_trained_copied_and_stored() -> Result<(), Error> {
    let dev = Cpu::seed_from_u64(1);
    let mut model = dev.build_module::<Line, f32>();
    let config = SgdConfig { lr: 0.2, momentum: Some(Momentum::Classic(0.5)), weight_decay: None };
    let mut sgd = Sgd::new(&model, config);
    let x = dev.tensor([[-1.0f32], [1.0]]);
    for _ in 0..100 {
        let loss = mse_loss(model.fit.forward_mut(x.trace()), x.clone() * 3.0 + 1.0);
        sgd.update(&mut model, &loss.backward())?;
    }
    assert!((model.fit.weight.value().array()[0][0] - 3.0).abs() < 1e-4);

    let mut copy = model.clone();
    copy.reset_params();
    copy.soft_update(&model, 1.0)?;
    let mut wide = Line::<f64>::build(&dev);
    wide.load_safetensors_bytes(&copy.to_device(&dev).to_safetensors()?)?;
    assert_eq!(wide.to_dtype::<f32>().fit.bias.value().array(), model.fit.bias.value().array());
    assert_eq!((wide.num_parameters(), &*wide.named_parameters()[0].name), (2, "fit.weight"));
    Ok(())
}

#[test]
fn ops_are_called_as_they_were() {
    let dev = Cpu::default();
    let x = dev.tensor([[1.0f32, 2.0], [3.0, 4.0]]);
    let picked = x.trace().matmul(x.clone().transpose()).select(dev.tensor([1u32, 0]));
    assert_eq!(picked.array(), [11.0, 11.0]);
    assert_eq!(picked.mean::<Rank0, _>().backward().get(&x).array(), [[1.5, 2.0], [0.5, 1.0]]);

    let row = x.clone().max::<_, Axis<0>>().broadcast::<Rank2<2, 2>, Axis<0>>();
    let kept = x.lt(&row).choose(dev.zeros(), x.clone()).reshape::<Rank1<4>>();
    assert_eq!([kept, dev.ones()].stack().slice((.., 1..3)).as_vec(), [0.0, 3.0, 1.0, 1.0]);
    assert_eq!(x.clone().concat(x, Axis::<1>).shape(), (Const::<2>, 4));
}
