//! Each public name at its path, the methods that the other files do not call, and what may be
//! shared between threads.

#[expect(unused_imports)]
mod paths {
    use thorndike::agents::dqn::{Dqn, Loss};
    use thorndike::agents::network::{
        AvgPool, Conv, Flatten, Gelu, Gru, Layer, LayerConfig, LayerNorm, LayerSpec, LayerSummary,
        Linear, Lstm, MaxPool, Memory, Network, NetworkSpec, Relu, Residual, RowModule, Runs,
        Sigmoid, Site, Tanh, Unrolled, mlp,
    };
    use thorndike::agents::onnx::{Graph, Value};
    use thorndike::agents::ppo::Ppo;
    use thorndike::agents::sac::{Sac, Temperature};
    use thorndike::agents::{
        Actions, AdamSettings, Agent, AgentConfig, AgentState, Collector, Device as _,
        Distribution, EndedEpisode, Error as _, Greedy, Indices, Learner, Likelihood, Matrix,
        Metric, Metrics, Named, NetworkSummary, Normalize, Observations, OptimizerConfig, Phases,
        Plan, Player, Policy, PolicySpec, Position, Progress, Ramp, Registry as _, Replay,
        RmsPropSettings, Schedule, Scores, Settings, Setup, SgdSettings, StoredArray, Target,
        Trainer, TrainerSettings, Transitions, Vector, Window, evaluate, evaluate_while,
        generalized_advantages,
    };
    #[cfg(unix)]
    use thorndike::envs::gymnasium::{Argument, Gymnasium};
    use thorndike::envs::native::{
        Acrobot, CartPole, Catch, FrozenLake, MountainCar, MountainCarContinuous, Pendulum, Taxi,
    };
    use thorndike::envs::wrappers::{
        ActionRepeat, ClipReward, HideObservation, TimeLimit, Wrapped, Wrapper, WrapperConfig,
    };
    use thorndike::envs::{
        Batch, Bounds, Context, Entry, Env, EnvConfig, EnvError, Episode, Fault, Frame, Info,
        Layout, Leaf, Mask, Number, NumberKind, Outcome, OuterForm, Rng, Row, SavedEntry,
        SettingError, Snapshot, Space, State, StateError, StateReader, StateWriter, Steps, VecEnv,
        VecEnvBuilder, check_env,
    };
    use thorndike::study::{
        Comparison, Estimate, Group, Outcome as _, RunState, Slurm, Sweep, SweepOptions,
        SweepReport, compare,
    };
    use thorndike::{
        Checkpoint, CheckpointInterval, Device, Dtype, Error, Evaluation, Every, Experiment,
        Recording, Registry, RunOptions, Status, Summary, Trained, Which, load_policy, save_policy,
        thorndike_main, train, train_main,
    };
}

#[expect(unused_imports)]
mod engine_paths {
    use thorndike::engine::files::SaveAndLoad;
    use thorndike::engine::gradients::{
        BatchGradients, Cut, Gradients, Leaf, Merge, NoneTape, OwnedTape, RowPieces, Tape,
    };
    use thorndike::engine::losses::{
        binary_cross_entropy_with_logits_loss, cross_entropy_with_logits_loss, huber_loss,
        kl_div_with_logits_loss, mse_loss, try_binary_cross_entropy_with_logits_loss,
        try_cross_entropy_with_logits_loss, try_huber_loss, try_kl_div_with_logits_loss,
        try_mse_loss,
    };
    use thorndike::engine::nn::builders::{
        AvgPool2D, AvgPoolGlobal, BatchNorm2D, Conv2D, Dropout, Embedding, Flatten2D, GRU, GeLU,
        GeneralizedResidual, LSTM, LayerNorm1D, Linear, MaxPool2D, MaxPoolGlobal,
        MultiHeadAttention, ReLU, Repeated, Residual, Sigmoid, Softmax, SplitInto, Tanh,
        Transformer, TransformerDecoder, TransformerDecoderBlock, TransformerEncoder,
        TransformerEncoderBlock, UnbiasedConv2D,
    };
    use thorndike::engine::nn::modules::{
        Attention, BatchNorm, BatchNorm2D as _, Conv2D as _, Convolution, Dense, Dropout as _,
        Embedding as _, EmbeddingTable, GruCell, LayerNorm, LayerNorm1D as _, Linear as _,
        LstmCell, MultiHeadAttention as _, ReLU as _, UnbiasedConv2D as _,
    };
    use thorndike::engine::nn::{
        AnyParameter, BuildModule, BuildOnDevice, Conversion, Convert, DeviceBuildExt, Module,
        ModuleMut, NamedParameter, NewDevice, NewDtype, NonMutableModule, Parameter, ResetParams,
        TensorCollection, TensorCollectionExt, TensorVisitor, ToDevice, ToDtype, ZeroSizedModule,
    };
    use thorndike::engine::optim::{
        Adam, AdamConfig, Momentum, Optimizer, OptimizerState, RMSprop, RMSpropConfig, Sgd,
        SgdConfig, WeightDecay,
    };
    use thorndike::engine::shapes::{
        AnyFloat, Axes, Axes2, Axes3, Axes4, Axis, Const, ConstDim, ConstShape, Dim, DimRange,
        Dtype, Element, Fits, FitsShape, GatherShape, GrowShape, HasRows, HasShape, Holds,
        ImageShape, LastDim, MatMulShape, PermuteShapeTo, Precision, Rank0, Rank1, Rank2, Rank3,
        Rank4, ReduceShape, ReduceShapeTo, ResizeShape, Scalar, SelectShape, SequenceShape, Shape,
        SliceShape,
    };
    use thorndike::engine::tensor::{
        AnyDevice, ArrayShape, AsArray, Cpu, Device, NestedArray, OnesTensor, SampleTensor,
        Synchronize, Tensor, TensorFrom, Total, ZerosTensor,
    };
    use thorndike::engine::tensor_ops::{Number, Stack, TryAdd, TryDiv, TryMul, TrySub};
    use thorndike::engine::{Error, flush_denormals_to_zero, keep_denormals, tensor_collection};
}

use thorndike::agents::{self, network, onnx};
use thorndike::engine::{self, prelude::*};
use thorndike::{envs, study};

macro_rules! methods {
    ($($type:ty: $($method:ident)*;)*) => {
        const _: fn() = || { $($(let _ = <$type>::$method;)*)* };
    };
}

methods! {
    Tensor<Rank1<2>>: abs cos exp gelu huber ln negate powf recip relu sigmoid sin softplus sqrt
        square tanh clamp dropout detach total argmax rows columns scalar_eq scalar_ne scalar_lt
        scalar_le scalar_gt scalar_ge try_as_vec try_exp try_rows;
    AnyDevice: cpu blas cuda is_gpu precision random_state set_random_state;
    AnyParameter: dims elements is_statistic values set_values;
    Parameter<Rank1<2>>: new try_new uniform normal into_statistic shape value set;
    Total: known read read_all try_accumulate;
    Adam: update_if_finite set_learning_rate set_max_grad_norm state set_state;

    envs::Batch: layout rows row resize state copy_rows randomize;
    envs::Layout: of space leaves discrete_sizes limits mask_len;
    envs::Mask<'_>: of legal allows;
    envs::Frame: new;
    envs::Outcome: truncate_if ended;
    envs::Rng: stream bits uniform chance below normal;
    envs::SavedEntry: new;
    envs::SettingError: path;
    envs::Space: vector array;
    envs::State<'_>: is_loading losses;
    envs::VecEnv: num_envs workers observation_layout render state restarted;
    envs::VecEnvBuilder: workers cores timeout rendering;

    agents::Actions: rows;
    agents::Collector: action_layout randomize observations_before observations_after actions restarted;
    agents::Greedy: choose;
    agents::Learner: learning_rate;
    agents::Observations: rows;
    agents::Player<'_>: restart;
    agents::Policy: keeping observation_layout action_layout;
    agents::Schedule: at check;
    agents::Scores: return_std return_interval length_mean;
    agents::Setup: total_steps discrete_actions continuous_actions restore is_fine_tuning reserve_batch;
    agents::StoredArray: new;
    agents::Transitions: targets;
    network::Conv: new;
    network::MaxPool: new;
    network::AvgPool: new;
    network::Network: set_noise;
    network::NetworkSpec: extra_inputs dueling noisy may_remember;
    network::Site<'_>: device shape flatten set_shape reserve linear remember;
    onnx::Graph: op_with parameter;

    thorndike::Error: exit_status;
    thorndike::Experiment: trainer;
    thorndike::RunOptions: stop_when;
    study::Slurm: wait;
    study::Sweep: check run submit;
    study::SweepOptions: jobs quiet stop_when;
    study::SweepReport: all_finished;
}

macro_rules! shareable {
    ($($type:ty),* $(,)?) => {
        const _: fn() = || {
            fn is_shareable<T: Send + Sync + 'static>() {}
            $(is_shareable::<$type>();)*
        };
    };
}

// An env need not be `Send`, so neither is a `VecEnv`, a `Collector` or a `Trainer`.
shareable! {
    Tensor<Rank1<2>, f32, Cpu, OwnedTape>, agents::Matrix, Parameter<Rank1<2>>, AnyParameter, Cpu,
    AnyDevice, Gradients, Total, Adam, Sgd, RMSprop, Transformer<4, 2, 1, 1, 4>, engine::Error,
    envs::Batch, envs::Layout, envs::Space, envs::Steps, envs::Frame, envs::Rng, envs::Snapshot,
    envs::VecEnvBuilder, envs::Fault, envs::SettingError, envs::StateError,
    agents::Policy, agents::Player<'static>, agents::PolicySpec, agents::Scores, agents::Plan,
    agents::Learner, agents::Distribution, agents::Transitions, agents::TrainerSettings,
    agents::Error, network::Network, network::LayerSpec,
    thorndike::Experiment, thorndike::Registry, thorndike::RunOptions, thorndike::Summary,
    thorndike::Trained, thorndike::Error,
    study::Sweep, study::SweepOptions, study::SweepReport, study::Slurm, study::Comparison,
}
