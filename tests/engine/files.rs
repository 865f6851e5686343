//! Round trips, PyTorch's own file, and files that must be refused. tests/python has NumPy's side.

use std::{fs, path::PathBuf};

use thorndike_engine::prelude::*;

use crate::device::{TestDevice, TestDtype, TestTensor, values};
use crate::fixture::{assert_close, pytorch, state_dict};
use crate::ops::weights;

fn path(name: &str) -> PathBuf {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("files");
    fs::create_dir_all(&folder).unwrap();
    folder.join(name)
}

fn save(model: &dyn TensorCollection, name: &str) -> PathBuf {
    if name.ends_with("npz") { model.save(path(name)) } else { model.save_safetensors(path(name)) }
        .unwrap();
    path(name)
}

/// The error without its path, once the model is seen to be unchanged.
fn refusal(model: &mut dyn TensorCollection, path: &PathBuf) -> String {
    let before = state_dict(model);
    let result = if path.extension().unwrap() == "npz" {
        model.load(path)
    } else {
        model.load_safetensors(path)
    };
    assert_eq!(state_dict(model), before);
    result.unwrap_err().to_string().strip_prefix(&format!("{}: ", path.display())).unwrap().into()
}

#[test]
fn a_transformer_saved_by_pytorch_gives_its_output() {
    let dev = TestDevice::default();
    let mut model = dev.build_module::<Transformer<16, 4, 3, 3, 8>, TestDtype>();
    model.load_safetensors_bytes(include_bytes!("../fixtures/transformer.safetensors")).unwrap();
    let wave = |steps: usize| -> TestTensor<_> {
        Tensor::<_, f64, _>::to_dtype(dev.tensor_from_slice(&weights(32 * steps), (2, steps, 16)))
    };
    assert_close(
        "output",
        &values(&model.forward((wave(7), wave(5)))),
        &pytorch().transformer,
        1e-5,
    );
}

#[test]
fn models_and_their_statistics_round_trip_exactly() {
    type Model = (Conv2D<2, 3, 2>, BatchNorm2D<3>, Flatten2D, Linear<12, 2>);
    let dev = TestDevice::default();
    let [mut model, mut from_npz, mut from_safetensors] =
        [(); 3].map(|()| dev.build_module::<Model, TestDtype>());
    model.forward_mut(dev.sample_normal::<Rank4<2, 2, 3, 3>>());
    from_npz.load(save(&model, "modèle one.npz")).unwrap();
    from_safetensors.load_safetensors(save(&model, "modèle one.safetensors")).unwrap();
    assert_eq!(
        [state_dict(&from_npz), state_dict(&from_safetensors)],
        [state_dict(&model), state_dict(&model)]
    );
}

#[test]
fn a_file_that_does_not_fit_names_the_tensor_and_changes_nothing() {
    let dev = TestDevice::default();
    let saved = dev.build_module::<(Linear<2, 3>, Linear<3, 4>), f32>();
    for name in ["two.npz", "two.safetensors"] {
        let file = save(&saved, name);
        let mut longer =
            dev.build_module::<(Linear<2, 3>, Linear<3, 4>, Linear<4, 1>), TestDtype>();
        assert_eq!(refusal(&mut longer, &file), "tensor `2.weight` is missing");
        let mut shorter = dev.build_module::<(Linear<2, 3>,), TestDtype>();
        assert_eq!(refusal(&mut shorter, &file), "tensor `1.bias` has no place in the model");
        let mut turned = dev.build_module::<(Linear<2, 3>, Linear<4, 3>), TestDtype>();
        assert_eq!(
            refusal(&mut turned, &file),
            "tensor `1.weight` has the shape [4, 3], but [3, 4] is needed"
        );

        let mut model = dev.build_module::<(Linear<2, 3>, Linear<3, 4>), TestDtype>();
        let whole = fs::read(&file).unwrap();
        let last = saved.1.weight.value().array()[3][2].to_le_bytes();
        let within_last = whole.windows(4).position(|bytes| bytes == last).unwrap();
        for len in 0..whole.len() {
            fs::write(&file, &whole[..len]).unwrap();
            let error = refusal(&mut model, &file);
            assert!(
                error.contains(if len == within_last {
                    "`1.weight` is cut short"
                } else {
                    "cut short"
                }),
                "{error}"
            );
        }
        if name.ends_with("npz") {
            let mut flipped = whole;
            flipped[within_last] ^= 1;
            fs::write(&file, flipped).unwrap();
            assert_eq!(
                refusal(&mut model, &file),
                "tensor `1.weight` is damaged: its checksum is wrong"
            );
        }
    }
}

#[test]
fn no_damaged_byte_causes_a_panic_or_a_partial_load() {
    let dev = TestDevice::default();
    let mut model = dev.build_module::<Linear<2, 1>, TestDtype>();
    for name in ["damaged.npz", "damaged.safetensors"] {
        let (file, mut refused) = (save(&model, name), 0);
        let whole = fs::read(&file).unwrap();
        for (index, flip) in (0..whole.len()).flat_map(|index| [(index, 1), (index, 0xff)]) {
            let mut bytes = whole.clone();
            bytes[index] ^= flip;
            fs::write(&file, bytes).unwrap();
            model.reset_params();
            let before = state_dict(&model);
            if if name.ends_with("npz") { model.load(&file) } else { model.load_safetensors(&file) }
                .is_err()
            {
                assert_eq!(state_dict(&model), before);
                refused += 1;
            }
        }
        assert!(refused > whole.len());
    }
}

#[test]
fn tensors_of_every_type_round_trip_and_lose_nothing_silently() {
    let (dev, file) = (TestDevice::default(), path("tensor.npy"));
    dev.tensor([[true], [false]]).save_to_npy(&file).unwrap();
    assert_eq!(
        Tensor::<(usize, Const<1>), bool, _>::from_npy(&dev, &file).unwrap().as_vec(),
        [true, false]
    );
    dev.tensor(u32::MAX).save_to_npy(&file).unwrap();
    assert_eq!(Tensor::<Rank0, u32, _>::from_npy(&dev, &file).unwrap().item(), u32::MAX);

    let (mut pixels, mut floats) = (dev.tensor([1u8, 2]), dev.tensor([1.0f32, 2.0]));
    let ends = |result: Result<(), thorndike_engine::Error>, end| {
        assert!(result.unwrap_err().to_string().ends_with(end))
    };
    ends(pixels.load_from_npy(&file), "the tensor has the shape [], but [2] is needed");
    dev.tensor([256.0, 1e300f64]).save_to_npy(&file).unwrap();
    ends(pixels.load_from_npy(&file), "holds 256.0, which the element type cannot");
    ends(floats.load_from_npy(&file), "holds 1e300, which the element type cannot");
    fs::write(&file, &fs::read(&file).unwrap()[..128 + 6]).unwrap();
    ends(floats.load_from_npy(&file), "is cut short: it has 6 bytes, and should have 16");
    assert_eq!((pixels.array(), floats.array()), ([1, 2], [1.0, 2.0]));
    assert!(
        floats
            .save_to_npy(path("no such folder/x.npy"))
            .unwrap_err()
            .to_string()
            .contains("x.npy: ")
    );
}
