//! What the user asks of sbatch, read by the rules of its manual: an argument overrides an
//! environment variable, a long option may be abbreviated, and short ones may share a word.

use std::ffi::OsString;

use crate::error::{Error, Result};

/// The long options that never take the next word as their value.
const FLAGS: &str = "consolidate-segments contiguous exclusive get-user-env help hold ignore-pbs \
    nice no-kill no-requeue oom-kill-step overcommit oversubscribe parsable propagate quiet reboot \
    requeue spread-job spread-segments stepmgr test-only usage use-min-nodes verbose version wait";
/// The short options that take no value. The value of `-k` is optional, and so only ever attached.
const SHORT_FLAGS: &str = "hHOQsvVW";

/// A long option's name, and its letter if it has one.
type Name = (&'static str, Option<char>);

const WAIT_ADVICE: &str = "give --wait before the `--`";
const NO_JOB: &str = "it would submit no job; --dry-run lists the runs";
const REFUSED: [(Name, &str); 8] = [
    (("wait", Some('W')), WAIT_ADVICE),
    (("quiet", Some('Q')), "the sweep reads the job's id from what sbatch prints"),
    (("wrap", None), "the sweep writes the job script"),
    (("array", Some('a')), "the sweep chooses the array; --jobs limits how many run at a time"),
    (("test-only", None), NO_JOB),
    (("help", Some('h')), NO_JOB),
    (("usage", None), NO_JOB),
    (("version", Some('V')), NO_JOB),
];

/// The parts of the request that the sweep's own arguments must agree with.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Request {
    /// Whether it says how many CPUs a job gets. Slurm refuses two ways of saying so.
    pub sets_cpus: bool,
    pub sets_output: bool,
    /// Empty for the local cluster.
    pub clusters: Vec<String>,
    pub dependency: Option<String>,
}

/// One option, as it was given.
struct Given<'a> {
    word: &'a str,
    spelling: Spelling<'a>,
    value: &'a str,
}

enum Spelling<'a> {
    Long(&'a str),
    Short(char),
}

impl Given<'_> {
    /// An abbreviation that fits several options is one that sbatch refuses itself.
    fn is(&self, (long, short): Name) -> bool {
        match self.spelling {
            Spelling::Long(start) => long.starts_with(start),
            Spelling::Short(letter) => short == Some(letter),
        }
    }
}

impl Request {
    /// Refuses what would keep the sweep from submitting or recording its jobs.
    pub fn read(arguments: &[OsString], variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let words: Vec<_> = arguments.iter().map(|word| word.to_string_lossy()).collect();
        let options = options(words.iter().map(AsRef::as_ref))?;
        for option in &options {
            if let Some((_, advice)) = REFUSED.iter().find(|(name, _)| option.is(*name)) {
                return Err(refusal(option.word, advice));
            }
        }
        let is_on = |value: String| {
            value.is_empty()
                || value.eq_ignore_ascii_case("yes")
                || value.parse().is_ok_and(|number: i64| number != 0)
        };
        if variable("SBATCH_WAIT").is_some_and(is_on) {
            return Err(refusal("SBATCH_WAIT", &format!("unset it, and {WAIT_ADVICE}")));
        }

        let value = |name: Name, variables: &[&str]| {
            let given = options.iter().rfind(|option| option.is(name));
            let given = given.map(|option| option.value.to_owned());
            given.or_else(|| variables.iter().find_map(|name| variable(name)))
        };
        let resources = value(("tres-per-task", None), &["SBATCH_TRES_PER_TASK"]);
        let clusters = value(("clusters", Some('M')), &["SBATCH_CLUSTERS", "SLURM_CLUSTERS"]);
        let clusters = clusters.iter().flat_map(|list| list.split(','));
        Ok(Self {
            sets_cpus: value(("cpus-per-task", Some('c')), &[]).is_some()
                || value(("cpus-per-gpu", None), &["SBATCH_CPUS_PER_GPU"]).is_some()
                || resources.is_some_and(|list| list.split(',').any(|it| it.starts_with("cpu"))),
            sets_output: value(("output", Some('o')), &["SBATCH_OUTPUT"]).is_some(),
            clusters: clusters.filter(|name| !name.is_empty()).map(str::to_owned).collect(),
            dependency: value(("dependency", Some('d')), &[]).filter(|list| !list.is_empty()),
        })
    }
}

fn options<'a>(mut words: impl Iterator<Item = &'a str>) -> Result<Vec<Given<'a>>> {
    let mut options = Vec::new();
    while let Some(word) = words.next() {
        if !word.starts_with('-') || ["-", "--"].contains(&word) {
            let advice = "it is no option, so sbatch would take what follows for the job script";
            return Err(refusal(word, advice));
        }
        if let Some(long) = word.strip_prefix("--") {
            let (name, value) = long.split_once('=').unwrap_or_else(|| {
                let is_flag = FLAGS.split(' ').any(|flag| flag.starts_with(long));
                (long, if is_flag { "" } else { words.next().unwrap_or("") })
            });
            options.push(Given { word, spelling: Spelling::Long(name), value });
            continue;
        }
        let mut letters = word[1..].chars();
        while let Some(letter) = letters.next() {
            let is_flag = SHORT_FLAGS.contains(letter);
            let value = match letters.as_str() {
                _ if is_flag => "",
                "" if letter != 'k' => words.next().unwrap_or(""),
                attached => attached,
            };
            options.push(Given { word, spelling: Spelling::Short(letter), value });
            if !is_flag {
                break;
            }
        }
    }
    Ok(options)
}

fn refusal(what: &str, advice: &str) -> Error {
    Error::Input(format!("cannot pass {what} to sbatch: {advice}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `line` is as in a shell: variables, and then arguments.
    fn read(line: &str) -> Result<Request> {
        let (variables, arguments): (Vec<_>, Vec<_>) =
            line.split(' ').partition(|word| word.starts_with('S'));
        let arguments: Vec<_> = arguments.into_iter().map(OsString::from).collect();
        Request::read(&arguments, |name| {
            let mut values = variables.iter().filter_map(|word| word.strip_prefix(name));
            values.find_map(|rest| Some(rest.strip_prefix('=')?.to_owned()))
        })
    }

    #[test]
    fn a_refused_option_is_found_in_any_spelling_and_never_in_a_value() {
        for line in "--qui|-vQ|-HW|--hold --wait|--arr 1-3|-Ha1|-k -Q|--wr=ls|--test|-t 5 job.sh|\
                     --nice 5|--|-N1 : -N2|SBATCH_WAIT=1|SBATCH_WAIT=|SBATCH_WAIT=yes"
            .split('|')
        {
            assert!(read(line).is_err(), "{line}");
        }
        for line in
            "--comment --quiet|-J -a|-JWait|-Aa|--wait-all-nodes 1|--qos=q|-q high|--time 5|\
                     --exclude node1|--verbose|-koff|SBATCH_WAIT=0|SBATCH_WAIT_ALL_NODES=1"
                .split('|')
        {
            assert_eq!(read(line).unwrap(), Request::default(), "{line}");
        }
    }

    #[test]
    fn the_last_argument_overrides_the_others_and_the_environment() {
        for line in ["-c4", "--cpus-per-g 4", "SBATCH_CPUS_PER_GPU=4", "--tres-per-task=cpu=4"] {
            assert!(read(line).unwrap().sets_cpus, "{line}");
        }
        for (line, clusters) in [
            ("SLURM_CLUSTERS=a", &["a"][..]),
            ("SBATCH_CLUSTERS=a -M b --cluster c,d", &["c", "d"]),
            ("--cluster-constraint=a", &[]),
        ] {
            assert_eq!(read(line).unwrap().clusters, clusters);
        }
    }
}
