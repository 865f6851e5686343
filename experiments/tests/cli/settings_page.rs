//! `docs/settings.md` against the reader of experiment files.
//!
//! The reader is the only source of truth. Given an unknown name or field, it lists the allowed
//! ones, so a walk from `Experiment` finds every setting. A default is right if writing it out
//! changes nothing in the resolved experiment.

use thorndike::{Experiment, Registry};

use crate::pages::{Page, code_spans, heading};

/// Marks the place of a value in the text of an experiment.
const HOLE: &str = "@";

/// Something that a file names, such as `Dqn` or `Adam`, as the page has it.
#[derive(Clone)]
struct Part {
    /// With its required settings, as in `Conv(channels: 16, kernel: 3)`.
    form: String,
    settings: Vec<Setting>,
}

#[derive(Clone)]
struct Setting {
    name: String,
    default: Option<String>,
    /// The capitalised code in its row, which is how a choice without settings is listed.
    choices: Vec<Part>,
}

fn name_of(form: &str) -> &str {
    form.split('(').next().unwrap()
}

impl Part {
    fn new(form: &str) -> Self {
        Self { form: form.into(), settings: Vec::new() }
    }

    /// The form with this field set to `value`, or left out.
    fn with(&self, field: &str, value: Option<&str>) -> String {
        let name = name_of(&self.form);
        let inside = self.form[name.len()..].trim_matches(['(', ')']);
        let others = inside.split(", ").filter(|other| {
            other.split_once(": ").is_some_and(|(other_field, _)| other_field != field)
        });
        let own = value.map(|value| format!("{field}: {value}"));
        format!("{name}({})", others.chain(own.as_deref()).collect::<Vec<_>>().join(", "))
    }
}

/// A table's rows belong to the forms in its first column or, if it opens with `Setting`, to its heading.
fn parts_on(lines: &[String]) -> Vec<Part> {
    let (mut parts, mut owners, mut title) = (Vec::<Part>::new(), 0, "");
    for line in lines {
        title = heading(line).unwrap_or(title);
        let Some(row) = line.strip_prefix("| ") else { continue };
        let cells: Vec<_> = row.split_terminator('|').map(str::trim).collect();
        let (first, cells) =
            if cells.len() == 3 { ("", &cells[..]) } else { (cells[0], &cells[1..]) };
        let forms = match (row.starts_with("Setting "), title) {
            (true, "Experiment") => vec!["Experiment(env: CartPole, steps: 1, agent: Dqn)"],
            (true, _) => vec![title],
            (false, _) => code_spans(first).collect(),
        };
        if !forms.is_empty() {
            owners = parts.len();
            parts.extend(forms.into_iter().map(Part::new));
        }
        let [name, default, meaning] = cells else { continue };
        let Some(name) = code_spans(name).next() else { continue };
        let choices = code_spans(default).chain(code_spans(meaning));
        let setting = Setting {
            name: name.into(),
            default: code_spans(default).next().map(String::from),
            choices: choices
                .filter(|span| span.starts_with(char::is_uppercase))
                .map(Part::new)
                .collect(),
        };
        parts[owners..].iter_mut().for_each(|part| part.settings.push(setting.clone()));
    }
    parts
}

/// The resolved experiment with `value` at `place`, or the first line of the error.
fn resolve(place: &str, value: &str) -> Result<String, String> {
    let experiment = Experiment::parse(&place.replace(HOLE, value), &Registry::standard());
    let resolved = experiment.and_then(|experiment| experiment.to_ron());
    resolved.map_err(|error| error.to_string().lines().next().unwrap().into())
}

/// The names that the reader offers as it refuses `value`.
fn offered(place: &str, value: &str) -> Vec<String> {
    let error = resolve(place, value).err().unwrap_or_default();
    let list = error.split_once("allowed: ").or(error.split_once("a number or "));
    code_spans(list.unwrap_or_default().1).map(|span| name_of(span).into()).collect()
}

struct Walk {
    parts: Vec<Part>,
    reached: Vec<bool>,
}

impl Walk {
    /// Checks all that may stand at `place`. `listed` is what its own row mentions.
    fn choices(&mut self, place: &str, listed: &[Part]) -> Result<(), String> {
        let names = offered(place, "Unknown");
        for part in listed.iter().filter(|_| !names.is_empty()) {
            resolve(place, &part.form).map_err(|error| format!("`{}`: {error}", part.form))?;
        }
        for name in names {
            let fits =
                |part: &Part| name_of(&part.form) == name && resolve(place, &part.form).is_ok();
            let has_settings = !offered(place, &format!("{name}(unknown: 0)")).is_empty();
            // Two things may share a name, as the two `Auto`s do.
            let in_table = self
                .parts
                .iter()
                .position(|part| fits(part) && part.settings.is_empty() != has_settings);
            match in_table {
                Some(index) => {
                    self.reached[index] = true;
                    self.settings(place, &self.parts[index].clone())?;
                }
                None if !has_settings && listed.iter().any(fits) => {}
                None => return Err(format!("`{name}` is missing; it goes at the @ of {place}")),
            }
        }
        Ok(())
    }

    fn settings(&mut self, place: &str, part: &Part) -> Result<(), String> {
        let name = name_of(&part.form);
        let fields = offered(place, &format!("{name}(unknown: 0)"));
        let rows = |field| part.settings.iter().filter(move |row| &row.name == field).count();
        if let Some(field) = fields.iter().find(|field| rows(*field) != 1) {
            return Err(format!("`{field}` of `{name}` needs one row"));
        }
        for Setting { name: field, default, choices } in &part.settings {
            if !fields.contains(field) {
                return Err(format!("`{name}` has no `{field}`"));
            }
            let left_out = resolve(place, &part.with(field, None)).ok();
            let written =
                default.as_ref().map(|value| resolve(place, &part.with(field, Some(value))));
            if written.transpose()? != left_out {
                return Err(format!("`{field}` of `{name}` has another default"));
            }
            let inside = |value: &str| place.replace(HOLE, &part.with(field, Some(value)));
            self.choices(&inside(HOLE), choices)?;
            if resolve(&inside(HOLE), "[]").is_ok() {
                self.choices(&inside(&format!("[{HOLE}]")), &[])?;
            }
        }
        Ok(())
    }
}

fn check(lines: &[String]) -> Result<(), String> {
    let parts = parts_on(lines);
    let mut walk = Walk { reached: vec![false; parts.len()], parts };
    walk.choices(HOLE, &[])?;
    match walk.reached.iter().position(|reached| !reached) {
        Some(index) => Err(format!("no file can hold `{}`", walk.parts[index].form)),
        None => Ok(()),
    }
}

#[test]
fn the_page_has_every_setting_with_its_default() {
    assert_eq!(check(&Page::read("docs/settings.md").prose), Ok(()));
}

#[test]
fn each_kind_of_mistake_on_the_page_is_caught() {
    let page = Page::read("docs/settings.md").prose.join("\n");
    for (right, wrong, expected) in [
        ("| `seed` | `0` |", "`seed` | `0` |", "`seed` of `Experiment` needs one row"),
        ("| `g` |", "| `mass` | `1` | |\n| | `g` |", "`Pendulum` has no `mass`"),
        ("| `rows` | `10` |", "| `rows` | `11` |", "`rows` of `Catch` has another default"),
        ("| `rows` | `10` |", "| `rows` | |", "`rows` of `Catch` has another default"),
        ("| `steps` | |", "| `steps` | `1` |", "`steps` of `Experiment` has another default"),
        ("| `fraction` | `1` |", "| `fraction` | `0.5` |", "`fraction` of `Linear` has another"),
        (", `Gelu`", "", "`Gelu` is missing"),
        ("`Gelu`", "`Gelu`, `Swish`", "no file can hold `Swish`"),
        ("Or `F64`", "", "`F64` is missing"),
        ("Or `F64`", "Or `F64` or `F16`", "unknown name `F16`"),
    ] {
        assert!(page.contains(right), "{right}");
        let lines: Vec<_> = page.replacen(right, wrong, 1).lines().map(String::from).collect();
        let error = check(&lines).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}
