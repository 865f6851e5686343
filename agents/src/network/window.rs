//! What layers that slide a window over an image or a sequence share.

use thorndike_envs::SettingError;

use super::Site;
use crate::onnx::{Attribute, Graph, Value};

#[derive(Clone, Copy, Default)]
pub(super) struct Window {
    pub kernel: usize,
    pub stride: usize,
    pub padding: usize,
}

impl Window {
    /// The channels and the sides of the input of the layer `name`, and the sides of its output.
    pub fn fit<const AXES: usize>(
        self,
        name: &str,
        site: &mut Site<'_>,
        most_padding: usize,
    ) -> Result<(usize, [usize; AXES], [usize; AXES]), SettingError> {
        let Self { kernel, stride, padding } = self;
        let (channels, sides) = site.grid(&format!("`{name}`"))?;
        SettingError::check_range("kernel", kernel, 1..=1 << 16)?;
        SettingError::check_range("stride", stride, 1..=1 << 16)?;
        SettingError::check_range("padding", padding, ..most_padding + 1)?;
        if sides.iter().any(|side| kernel > side + 2 * padding) {
            let size = sides.map(|side| side.to_string()).join(" x ");
            let problem = format!("is {kernel}, but its input is only {size}");
            return Err(site.refuse_grid("kernel", &problem));
        }
        Ok((channels, sides, sides.map(|side| (side + 2 * padding - kernel) / stride + 1)))
    }

    /// `flag` is an attribute to switch on.
    pub fn export<const AXES: usize>(
        self,
        graph: &mut Graph,
        operator: &str,
        inputs: &[&Value],
        flag: Option<&str>,
    ) -> Value {
        let (kernel, strides) = ([self.kernel; AXES], [self.stride; AXES]);
        let pads = [self.padding; AXES].repeat(2);
        let lists = [("kernel_shape", &kernel[..]), ("strides", &strides), ("pads", &pads)];
        let attributes = lists.map(|(name, list)| (name, Attribute::Ints(list))).into_iter();
        let attributes = attributes.chain(flag.map(|name| (name, Attribute::Int(1))));
        graph.node(operator, inputs, &attributes.collect::<Vec<_>>())
    }
}
