use super::*;

const DIGEST: &str = PASSWORD_MODULES[0];

fn parse(text: &str) -> Result<Jaas, SetupError> {
    Jaas::parse(Path::new("jaas.conf"), text)
}

#[test]
fn comments_quotes_and_escapes_read_as_in_java() {
    let jaas = parse(&format!(
        r#"/* Server {{ */ Server {{ // the users
            {DIGEST} REQUIRED debug=true
            user_bob="a\"b\\c\101\t//d" "user_a@b"='x;y'
            user_kim="a${{/}}b${{c";
        }};
        Empty {{ }};"#
    ))
    .unwrap();
    let section = jaas.section("Server").unwrap();
    let users = [("bob", "a\"b\\cA\t//d"), ("a@b", "x;y"), ("kim", "a/b${c")];
    assert_eq!(section.users(), users.map(|(name, word)| (name.into(), word.into())).into());
    assert!(section.is_on("debug") && !section.is_kerberos());
    assert!(!jaas.has("Empty") && !jaas.has("server"));
}

#[test]
fn a_mistake_names_its_line_and_shows_none_of_the_text() {
    for (text, line, expected) in [
        ("S {\n M required\n user_a=\"hunter2\n;};", 3, "a closing quote"),
        ("S {\n M required\n user_a=my hunter2;\n};", 3, "`=`"),
        ("S {\n M required user_a=\"hunter2\"\n};", 3, "an option, or `;`"),
        ("S {\n M hunter2;\n};", 2, "required"),
        ("S {\n M required a=\"${hunter2}\";\n};", 2, "user.home"),
        ("S { M required; }\n\nT { };", 1, "`;` after the section"),
        ("S { };\nS { };", 2, "a name that no earlier"),
        ("S {", 1, "a login module"),
    ] {
        let message = parse(text).err().expect(text).to_string();
        let start = format!("jaas.conf, line {line}: expected {expected}");
        assert!(message.starts_with(&start) && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn an_unknown_module_matters_only_in_a_section_that_is_used() {
    let jaas = parse(&format!("A {{ {DIGEST} required; }}; B {{ my.Ldap required; }};")).unwrap();
    assert!(jaas.section("A").is_ok());
    assert!(jaas.section("B").err().unwrap().to_string().contains("section B: my.Ldap"));
}
