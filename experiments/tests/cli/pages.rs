//! The manual's Markdown, as far as its tests need to read it.

use std::path::{Path, PathBuf};

pub struct Page {
    /// From the root of the repository.
    pub path: PathBuf,
    /// The lines outside fenced blocks.
    pub prose: Vec<String>,
    pub blocks: Vec<Block>,
}

pub struct Block {
    pub language: String,
    pub text: String,
}

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The files under `folder` that have this extension, at any depth.
pub fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| if path.is_dir() { files(&path, extension) } else { vec![path] })
        .filter(|path| path.extension().is_some_and(|found| found == extension))
        .collect()
}

/// What stands between backticks.
pub fn code_spans(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

impl Page {
    pub fn all() -> Vec<Self> {
        let top = ["README.md", "CONTRIBUTING.md"].map(PathBuf::from);
        top.into_iter().chain(files(&root().join("docs"), "md")).map(Self::read).collect()
    }

    pub fn read(path: impl AsRef<Path>) -> Self {
        let path = root().join(path);
        let text = std::fs::read_to_string(&path).unwrap();
        let (mut prose, mut blocks, mut lines) = (Vec::new(), Vec::new(), text.lines());
        while let Some(line) = lines.next() {
            match line.trim_start().strip_prefix("```") {
                Some(language) => {
                    let body: Vec<_> =
                        lines.by_ref().take_while(|line| line.trim() != "```").collect();
                    blocks.push(Block { language: language.into(), text: body.join("\n") });
                }
                None => prose.push(line.into()),
            }
        }
        Self { path: path.strip_prefix(root()).unwrap().into(), prose, blocks }
    }

    pub fn blocks_of(&self, language: &str) -> impl Iterator<Item = &str> {
        let blocks = self.blocks.iter().filter(move |block| block.language == language);
        blocks.map(|block| block.text.as_str())
    }

    /// Where its links and images lead.
    pub fn links(&self) -> impl Iterator<Item = &str> {
        self.prose.iter().flat_map(|line| {
            let markdown = line.split("](").skip(1).filter_map(|rest| rest.split_once(')'));
            let html = line.split("src=\"").skip(1).filter_map(|rest| rest.split_once('"'));
            markdown.chain(html).map(|(target, _)| target)
        })
    }

    /// The anchors that GitHub gives its headings.
    pub fn anchors(&self) -> impl Iterator<Item = String> {
        self.prose.iter().filter_map(|line| heading(line)).map(|title| {
            let dropped = |letter: char| !letter.is_alphanumeric() && !"-_".contains(letter);
            title.to_lowercase().replace(' ', "-").replace(dropped, "")
        })
    }
}

pub fn heading(line: &str) -> Option<&str> {
    line.strip_prefix('#')?.trim_start_matches('#').strip_prefix(' ')
}
