//! Draws short experiments that are valid, from every setting that a Rust env can be trained with.

use thorndike::envs::Rng;

const RATE: &str = "Linear(start: 0.3, end: 0.1)";
/// None is built in.
const NO_EXTRAS: &str = "extra_rewards?: []\n extra_losses?: []";

/// What an env's spaces allow.
#[derive(Clone, Copy, PartialEq)]
enum Observed {
    Floats,
    Indices,
    Image,
}

pub struct Draw(pub Rng);

impl Draw {
    /// One of the choices that `|` separates.
    pub fn pick(&mut self, choices: &str) -> String {
        let choices: Vec<_> = choices.split('|').collect();
        choices[self.0.below(choices.len())].trim().to_owned()
    }

    /// Each line is `name: choices`. A name that ends in `?` is left to its default half the time.
    fn fields(&mut self, lines: &str) -> String {
        let field = |line: &str| {
            let (name, choices) = line.trim().split_once(": ")?;
            let is_given = !name.ends_with('?') || self.0.chance(0.5);
            is_given.then(|| format!("{}: {}, ", name.trim_end_matches('?'), self.pick(choices)))
        };
        lines.lines().filter_map(field).collect()
    }

    fn part(&mut self, name: &str, lines: &str) -> String {
        format!("{name}({})", self.fields(lines))
    }

    /// The fields of an experiment, but for those that only change its speed.
    pub fn experiment(&mut self) -> String {
        let agent = self.pick("Dqn | Dqn | Ppo | Ppo | Sac | Td3 | Pqn");
        let (env, observed) = self.env(&agent);
        let (floats, is_privileged) = (observed == Observed::Floats, env.contains("Privileged"));
        let is_continuous =
            ["Pendulum", "Continuous", "continuous: true"].iter().any(|it| env.contains(it));
        let wrappers =
            ["ActionRepeat(2)", "TimeLimit(7)", "ClipReward(0.5)", "HideObservation([0])"];
        let is_game = ["TicTacToe", "ConnectFour", "Crowd"].iter().any(|it| env.starts_with(it));
        let has_goals = env.starts_with("BitFlipping");
        // Games and hindsight refuse the first and the last.
        let takes_few = is_game || has_goals;
        let wrappers = wrappers
            [usize::from(takes_few)..3 + usize::from(floats && !is_privileged && !takes_few)]
            .iter()
            .filter(|_| self.0.chance(0.3));
        let wrappers = wrappers.copied().collect::<Vec<_>>().join(", ");
        let agent = match agent.as_str() {
            "Dqn" => self.dqn(observed, has_goals),
            "Ppo" => self.ppo(observed, is_continuous),
            "Pqn" => self.pqn(observed),
            "Td3" => self.td3(has_goals),
            _ => self.sac(has_goals),
        };
        let normalize = self.part("", &format!("observations?: {floats}\n rewards?: true"));
        let only_if = |condition, line| if condition { line } else { "" };
        let parameters = format!(r#"parameters?: {{"level": 0.5}} | {{"level": {RATE}}}"#);
        let parameters = only_if(is_privileged || env.starts_with("Crowd"), &parameters);
        let has_critic = !["Dqn", "Pqn", "shared: true"].iter().any(|it| agent.contains(it));
        let critic_only = only_if(is_privileged && has_critic, r#"critic_only?: ["state"]"#);
        let (every, sample) = (
            self.pick("Steps(70) | AtEnd"),
            only_if(["Ppo", "Sac"].contains(&&agent[..3]), "sample?: true"),
        );
        let pool =
            "every: Steps(30) | Steps(100)\n snapshots?: 1 | 3\n latest?: 0 | 1\n epsilon?: 0.3";
        let self_play = format!("self_play?: {}", self.part("SelfPlay", pool));
        let self_play = only_if(is_game, &self_play);
        let opponent = only_if(is_game, "opponent?: Random\n opening_moves?: 2");
        let evaluation = self.part(
            "",
            &format!(
                r#"every: {every}
                   episodes: 1 | 3
                   max_episode_steps?: 12
                   best_by?: "length_mean"
                   {sample}
                   {opponent}
                   {parameters}"#
            ),
        );
        let scores = only_if(every != "AtEnd", "at_least?: 15\n patience?: 2");
        let stop = self.part("", &format!("seconds?: 1e6\n {scores}"));
        let checkpoint =
            self.part("", "every?: Steps(90) | AtEnd | Seconds(0.02) | Auto\n keep?: 1 | 3");
        self.fields(&format!(
            "env: {env}
             agent: {agent}
             wrappers: [{wrappers}]
             normalize: {normalize}
             evaluation: {evaluation}
             checkpoint: {checkpoint}
             stop?: {stop}
             env_restarts?: 2
             {parameters}
             {critic_only}
             {self_play}
             seed: 0 | 1 | 18446744073709551615
             steps: 300
             num_envs: 2 | 3 | 5
             frame_stack?: 2 | 3
             device?: Cpu
             dtype?: F32 | F64"
        ))
    }

    fn env(&mut self, agent: &str) -> (String, Observed) {
        if self.0.chance(0.5) {
            let continuous = matches!(agent, "Sac" | "Td3") || agent == "Ppo" && self.0.chance(0.5);
            if self.0.chance(0.35) {
                return self.game(continuous);
            }
            let start = self.pick("Privileged( | BitFlipping(bits: 7,");
            return (format!("{start} continuous: {continuous})"), Observed::Floats);
        }
        let discrete =
            "CartPole | Acrobot | MountainCar | FrozenLake | Taxi | Catch | Catch | Catch";
        let continuous = "Pendulum | MountainCarContinuous";
        let name = match agent {
            "Dqn" | "Pqn" => self.pick(discrete),
            "Sac" | "Td3" => self.pick(continuous),
            _ => self.pick(&format!("{discrete} | {continuous}")),
        };
        let (own, observed) = match name.as_str() {
            "Catch" => {
                return (self.part(&name, "rows?: 9 | 12\n columns: 6 | 7"), Observed::Image);
            }
            "CartPole" => ("sutton_barto_reward: true | false", Observed::Floats),
            "Pendulum" => ("g?: 9.81", Observed::Floats),
            "MountainCar" | "MountainCarContinuous" => ("goal_velocity?: 0.01", Observed::Floats),
            "Taxi" => ("mask?: false", Observed::Indices),
            "FrozenLake" if self.0.chance(0.5) => {
                ("map_name: \"4x4\" | \"8x8\"\n success_rate?: 0.6", Observed::Indices)
            }
            "FrozenLake" => ("desc: [\"SFF\", \"FHG\"]\n is_slippery: false", Observed::Indices),
            _ => ("", Observed::Floats),
        };
        (self.part(&name, &format!("max_episode_steps: 20 | 33\n{own}")), observed)
    }

    fn game(&mut self, continuous: bool) -> (String, Observed) {
        if !continuous && self.0.chance(0.5) {
            return (self.pick("TicTacToe | ConnectFour"), Observed::Indices);
        }
        let fields = format!("continuous: {continuous}\n simultaneous: true | true | false");
        (self.part("Crowd", &fields), Observed::Floats)
    }

    fn network(&mut self, observed: Observed, may_be_recurrent: bool) -> String {
        let mut layers = Vec::new();
        if observed == Observed::Image && self.0.chance(0.8) {
            layers.push(
                self.part("Conv", "channels: 2 | 3\n kernel: 2 | 3\n stride?: 2\n padding?: 1"),
            );
            layers.push(self.pick("Relu | Gelu | LayerNorm | BatchNorm | Dropout(0.2)"));
            let pool = self.pick("MaxPool | AvgPool");
            let pool = self.part(&pool, "kernel: 2\n stride?: 1\n padding?: 1");
            layers.extend([pool, "Flatten".into()].into_iter().filter(|_| self.0.chance(0.6)));
        }
        if observed == Observed::Floats && self.0.chance(0.2) {
            layers.push(self.part("Conv1d", "channels: 3\n kernel: 2\n stride?: 2\n padding?: 1"));
        }
        for _ in 0..self.0.below(3) {
            let width = self.pick("3 | 8 | 17");
            layers.push(format!("Linear({width})"));
            layers.push(self.pick(&format!(
                "Relu | Tanh | Sigmoid | Gelu | LayerNorm | Residual([Linear({width}), Tanh]) |
                 Dropout(0.1) | BatchNorm(momentum: 0.3) | Residual([BatchNorm, Dropout(0.5)])"
            )));
        }
        if may_be_recurrent && self.0.chance(0.5) {
            layers.push(self.pick("Gru(5) | Lstm(4)"));
        }
        format!("[{}]", layers.join(", "))
    }

    fn optimizer(&mut self) -> String {
        let name = self.pick("Adam | Sgd | RmsProp");
        let own = match name.as_str() {
            "Adam" => "betas?: (0.8, 0.99)\n eps?: 1e-5",
            "Sgd" => "momentum: 0.5\n nesterov?: true",
            _ => "alpha?: 0.9\n eps?: 1e-5\n momentum?: 0.5\n centered?: true",
        };
        let rates = "1e-3 | Linear(start: 2e-3, end: 0, fraction: 0.8) | Linear(start: 0, end: 1e-3, steps: 200)";
        self.part(&name, &format!("lr: {rates}\n weight_decay?: 0.01\n{own}"))
    }

    /// The settings of every agent. A batch of over 64 rows is cut into pieces for the threads.
    fn common(&mut self, network: &str) -> String {
        let optimizer = self.optimizer();
        self.fields(&format!(
            "network: {network}
             optimizer: {optimizer}
             gamma?: 0.9 | 1
             max_grad_norm?: 0.3 | 5"
        ))
    }

    /// `networks` are the settings that list layers.
    fn off_policy(&mut self, networks: &str, has_goals: bool) -> String {
        let smallest_batch = if networks.contains("BatchNorm") { 2 } else { 1 };
        let prioritized =
            self.part("Prioritized", &format!("capacity: 90 | 1000\n alpha?: 1\n beta?: {RATE}"));
        let replay = match has_goals {
            true => self.part("Hindsight", "capacity: 90 | 1000\n goals?: 1"),
            false => format!(
                "Uniform(capacity: 90) | Uniform(capacity: 1000) | {prioritized} | {prioritized}
                 n_step?: 2 | 4"
            ),
        };
        self.fields(&format!(
            "replay: {replay}
             batch_size: {smallest_batch} | 9 | 70 | 135
             learning_starts: 0 | 50
             train_every: 7 | 16
             gradient_steps?: 2
             target: Copy(every: 40) | Polyak(tau: 0.1)"
        ))
    }

    fn critic(&mut self, observed: Observed, may_be_recurrent: bool) -> String {
        let (network, optimizer) = (self.network(observed, may_be_recurrent), self.optimizer());
        self.fields(&format!("critic_network?: {network}\n critic_optimizer?: {optimizer}"))
    }

    fn dqn(&mut self, observed: Observed, has_goals: bool) -> String {
        let (network, loss) =
            (self.network(observed, false), self.pick("loss: Mse | loss: Huber | quantiles: 4"));
        let own = self.fields(&format!(
            "epsilon?: 0 | {RATE}
             double?: true
             dueling?: true
             noisy?: true"
        ));
        format!("Dqn({}{}{own}{loss})", self.common(&network), self.off_policy(&network, has_goals))
    }

    fn ppo(&mut self, observed: Observed, is_continuous: bool) -> String {
        let network = self.network(observed, true);
        let is_recurrent = network.contains("Gru") || network.contains("Lstm");
        let critic =
            if self.0.chance(0.3) { "shared: true, ".into() } else { self.critic(observed, true) };
        let own = self.fields(&format!(
            "rollout_steps: 40
             batch_size: 24 | 72 | 80
             epochs: 1 | 2
             gae_lambda?: 0 | 1
             clip?: 0.05 | {RATE}
             value_clip?: 0.1
             entropy_coef?: 0.01 | {RATE}
             value_coef?: 1
             target_kl?: 1e-4 | 0.1
             normalize_advantage?: false
             {NO_EXTRAS}
             {}
             {}",
            if is_continuous { "initial_std?: 0.3" } else { "" },
            if is_recurrent { "sequence_length?: 4" } else { "" },
        ));
        format!("Ppo({}{critic}{own})", self.common(&network))
    }

    fn sac(&mut self, has_goals: bool) -> String {
        let (network, critic) =
            (self.network(Observed::Floats, false), self.critic(Observed::Floats, false));
        let tuned = self.part("Auto", "initial?: 0.1\n target_entropy?: -2");
        let support = self.part("Support", "low: -50\n high: 10\n atoms?: 9");
        let own = self.fields(&format!(
            "alpha: Fixed(0.2) | {tuned}
             categorical?: {support}
             noise_correlation?: 0.8
             policy_delay?: 2 | 3
             {NO_EXTRAS}"
        ));
        let (common, off_policy) =
            (self.common(&network), self.off_policy(&(network + &critic), has_goals));
        format!("Sac({common}{off_policy}{critic}{own})")
    }

    fn td3(&mut self, has_goals: bool) -> String {
        let (network, critic) =
            (self.network(Observed::Floats, false), self.critic(Observed::Floats, false));
        let own = self.fields(&format!(
            "policy_delay?: 1 | 3
             exploration_noise?: 0 | {RATE}
             target_noise?: 0 | 1
             target_noise_clip?: 0.1"
        ));
        let (common, off_policy) =
            (self.common(&network), self.off_policy(&(network + &critic), has_goals));
        format!("Td3({common}{off_policy}{critic}{own})")
    }

    fn pqn(&mut self, observed: Observed) -> String {
        let network = self.network(observed, false);
        let own = self.fields(&format!(
            "rollout_steps: 40
             batch_size: 24 | 72 | 79
             epochs?: 1
             epsilon?: 0 | {RATE}
             q_lambda?: 0 | 1"
        ));
        format!("Pqn({}{own})", self.common(&network))
    }
}
