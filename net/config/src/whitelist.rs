/// The four-letter words that a server answers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Whitelist(Vec<String>);

impl Whitelist {
    /// From a comma-separated list, in which `*` stands for every word.
    pub fn new(list: &str) -> Whitelist {
        Whitelist(list.split(',').map(|word| word.trim().into()).collect())
    }

    /// `srvr` is always allowed, since `zkServer.sh status` depends on it.
    pub fn allows(&self, word: &str) -> bool {
        word == "srvr" || self.0.iter().any(|allowed| allowed == word || allowed == "*")
    }
}
