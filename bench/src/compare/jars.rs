//! Finds or fetches stock ZooKeeper.

use std::fs;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::process;

const VERSION: &str = "3.9.5";
const NETTY: &str = "4.1.130.Final";
const BORINGSSL: &str = "2.0.74.Final";
const MAVEN_CENTRAL: &str = "https://repo.maven.apache.org/maven2";

/// Group, artifact and version of what a server loads. A `:` marks a jar of native code.
const JARS: &[(&str, &str, &str)] = &[
    ("org.apache.zookeeper", "zookeeper", VERSION),
    ("org.apache.zookeeper", "zookeeper-jute", VERSION),
    ("commons-io", "commons-io", "2.17.0"),
    ("io.dropwizard.metrics", "metrics-core", "4.1.12.1"),
    ("io.netty", "netty-buffer", NETTY),
    ("io.netty", "netty-codec", NETTY),
    ("io.netty", "netty-common", NETTY),
    ("io.netty", "netty-handler", NETTY),
    ("io.netty", "netty-resolver", NETTY),
    ("io.netty", "netty-tcnative-boringssl-static:", BORINGSSL),
    ("io.netty", "netty-tcnative-classes", BORINGSSL),
    ("io.netty", "netty-transport", NETTY),
    ("io.netty", "netty-transport-classes-epoll", NETTY),
    ("io.netty", "netty-transport-native-epoll:", NETTY),
    ("io.netty", "netty-transport-native-unix-common", NETTY),
    ("org.slf4j", "slf4j-api", "2.0.13"),
    ("org.slf4j", "slf4j-simple", "2.0.13"),
    ("org.xerial.snappy", "snappy-java", "1.1.10.5"),
];

/// The class path for an unpacked release, or for a plain directory of jars.
pub fn classpath(installation: &Path) -> Result<String> {
    let is_server = |name: &str| name.starts_with("zookeeper") && name.ends_with(".jar");
    let holds_server = |directory: &Path| {
        let mut entries = fs::read_dir(directory).into_iter().flatten().flatten();
        entries.any(|entry| is_server(&entry.file_name().to_string_lossy()))
    };
    let home = path::absolute(installation)?;
    ensure!(
        holds_server(&home) || holds_server(&home.join("lib")),
        "neither {} nor its lib directory holds a zookeeper jar",
        home.display()
    );
    Ok(format!("{0}/*:{0}/lib/*:{0}/conf", home.display()))
}

/// Returns a directory of jars in `cache`, downloading them the first time.
pub fn fetch(cache: &Path) -> Result<PathBuf> {
    let home = cache.join(format!("zookeeper-{VERSION}"));
    if !JARS.iter().all(|jar| home.join(file_name(jar)).exists()) {
        eprintln!("fetching ZooKeeper {VERSION} from Maven Central into {}", home.display());
        // Renamed once whole, so that a broken download is never taken for an installation.
        let download = TempDir::with_prefix_in("download-", cache)?;
        // Maven knows the user's mirrors and proxies.
        let has_maven = process::run(Command::new("mvn").arg("--version")).is_ok();
        let fetch = if has_maven { with_maven } else { with_curl };
        fetch(download.path()).context("cannot fetch ZooKeeper; give --stock DIR instead")?;
        if home.exists() {
            fs::remove_dir_all(&home)?;
        }
        fs::rename(download.path().join("lib"), &home)?;
    }
    Ok(home)
}

/// The artifact's own name, and its classifier if it has one.
fn split(artifact: &str) -> (&str, Option<&'static str>) {
    let platform = if cfg!(target_arch = "aarch64") { "linux-aarch_64" } else { "linux-x86_64" };
    artifact.strip_suffix(':').map_or((artifact, None), |name| (name, Some(platform)))
}

fn file_name((_, artifact, version): &(&str, &str, &str)) -> String {
    match split(artifact) {
        (name, None) => format!("{name}-{version}.jar"),
        (name, Some(platform)) => format!("{name}-{version}-{platform}.jar"),
    }
}

fn with_maven(directory: &Path) -> Result<()> {
    let coordinates = |(group, artifact, version): &(&str, &str, &str)| {
        let (artifact, platform) = split(artifact);
        let classifier = platform.map(|platform| format!("<classifier>{platform}</classifier>"));
        format!(
            "<groupId>{group}</groupId><artifactId>{artifact}</artifactId>\
             <version>{version}</version>{}",
            classifier.unwrap_or_default()
        )
    };
    let dependency = |jar| format!("<dependency>{}</dependency>", coordinates(jar));
    let pom = format!(
        "<project><modelVersion>4.0.0</modelVersion>{}<dependencies>{}</dependencies></project>",
        coordinates(&("zabra", "stock", "1")),
        JARS.iter().map(dependency).collect::<String>()
    );
    fs::write(directory.join("pom.xml"), pom)?;
    process::run(Command::new("mvn").current_dir(directory).args([
        "--batch-mode",
        "--quiet",
        "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies",
        "-DexcludeTransitive",
        "-DoutputDirectory=lib",
    ]))
}

fn with_curl(directory: &Path) -> Result<()> {
    JARS.iter().try_for_each(|jar @ (group, artifact, version)| {
        let (group, artifact, jar) = (group.replace('.', "/"), split(artifact).0, file_name(jar));
        let url = format!("{MAVEN_CENTRAL}/{group}/{artifact}/{version}/{jar}");
        let mut curl = Command::new("curl");
        curl.args(["-fsSL", "--create-dirs", &url, "-o"]).arg(directory.join("lib").join(jar));
        process::run(&mut curl)
    })
}
