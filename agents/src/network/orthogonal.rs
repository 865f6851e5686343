//! Orthogonal initialisation (Saxe et al., 2014).

use thorndike_engine::prelude::*;

use crate::error::Result;

/// Zeroes a layer's bias, and makes its weight orthogonal. `gains` repeat over its outputs.
///
/// It is worked out on the CPU, since another device's products would round differently.
pub(super) fn initialise(
    layer: &mut dyn TensorCollection,
    gains: &[f64],
    device: &AnyDevice,
) -> Result<()> {
    for named in layer.named_parameters_mut() {
        let (dims, len) = (named.parameter.dims(), named.parameter.elements());
        let mut values = vec![0.0; len];
        if dims.len() > 1 {
            let (rows, columns) = (dims[0], len / dims[0]);
            let basis = orthonormal(rows.min(columns), rows.max(columns), &device.on_cpu())?;
            for (index, value) in values.iter_mut().enumerate() {
                let (row, column) = (index / columns, index % columns);
                let gain = gains.get(row % gains.len().max(1)).unwrap_or(&1.0);
                *value =
                    gain * if rows <= columns { basis[row][column] } else { basis[column][row] };
            }
        }
        named.parameter.set_values(&values)?;
    }
    Ok(())
}

/// `count` random unit vectors of length `len`, at right angles, by modified Gram-Schmidt.
/// It works in blocks, so that nearly all of it is matrix products.
fn orthonormal(count: usize, len: usize, device: &AnyDevice) -> Result<Vec<Vec<f64>>> {
    const BLOCK: usize = 32;
    type Block = Tensor<(usize, usize), f64, AnyDevice>;
    let (mut basis, mut blocks) = (Vec::new(), Vec::<(Block, Block)>::new());
    while basis.len() < count {
        let shape = (BLOCK.min(count - basis.len()), len);
        let mut block: Block = device.try_sample_normal_like(&shape)?;
        for (rows, columns) in &blocks {
            block = block
                .clone()
                .try_sub(block.try_matmul(columns.clone())?.try_matmul(rows.clone())?)?;
        }
        let first = basis.len();
        for vector in block.as_vec().chunks_exact(len) {
            basis.push(unit_remainder(vector.to_vec(), &basis[first..]));
        }
        let rows: Block = device.try_tensor_from_slice(&basis[first..].concat(), shape)?;
        blocks.push((rows.clone(), rows.try_transpose()?));
    }
    Ok(basis)
}

/// The direction of what is left of `vector` without its parts along `others`.
fn unit_remainder(mut vector: Vec<f64>, others: &[Vec<f64>]) -> Vec<f64> {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    for other in others {
        let overlap = dot(&vector, other);
        vector.iter_mut().zip(other).for_each(|(value, other)| *value -= overlap * other);
    }
    let norm = dot(&vector, &vector).sqrt();
    vector.into_iter().map(|value| value / norm).collect()
}

#[cfg(test)]
mod tests {
    use thorndike_engine::nn::modules::Dense;

    use super::*;

    #[test]
    fn the_shorter_side_is_orthogonal_with_the_given_gain() {
        let device = AnyDevice::cpu(Cpu::default(), Precision::F64);
        for (inputs, outputs) in [(70, 90), (90, 70)] {
            let mut layer = Dense::<_, _, AnyFloat, _>::new(&device, inputs, outputs).unwrap();
            initialise(&mut layer, &[2.0], &device).unwrap();
            let wide = if inputs > outputs {
                layer.weight.value()
            } else {
                layer.weight.value().transpose()
            };
            let gram = wide.clone().matmul(wide.transpose()).as_vec();
            assert!(
                gram.iter()
                    .enumerate()
                    .all(|(i, x)| (x - if i % 71 == 0 { 4.0 } else { 0.0 }).abs() < 1e-12)
            );
            assert_eq!(layer.bias.value().as_vec(), vec![0.0; outputs]);
        }
    }
}
