use super::*;

/// Gives its input in pieces of `step` bytes.
struct Client<'a> {
    input: &'a [u8],
    step: usize,
    output: Vec<u8>,
}

impl Read for Client<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&mut self.input).take(self.step as u64).read(buffer)
    }
}

impl Write for Client<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.output.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What a server says that echoes bodies at `/echo`, and the parameter `q` elsewhere.
fn transcript(input: &[u8], step: usize) -> String {
    let mut client = Client { input, step, output: Vec::new() };
    _ = converse(&mut client, |request, body| {
        let text = match request.uri().path() {
            "/echo" => io::read_to_string(body).unwrap_or("broken".into()),
            _ => parameter(request, "q").unwrap_or_default(),
        };
        line(StatusCode::OK, &format!("<{text}>"))
    });
    String::from_utf8_lossy(&client.output).into()
}

const THREE_REQUESTS: &[u8] = b"GET /?q=a%20b&q=c HTTP/1.1\r\n\r\n\
    POST /echo HTTP/1.1\r\ncontent-length: 5\r\n\r\nsized\
    POST /echo HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n3\r\nchu\r\n4\r\nnked\r\n0\r\n\r\n";

#[test]
fn requests_follow_each_other_however_they_are_cut_up() {
    for step in [1, 2, 7, 1000] {
        let said = transcript(THREE_REQUESTS, step);
        let bodies: Vec<_> = said.lines().filter(|line| line.starts_with('<')).collect();
        assert_eq!(bodies, ["<a b>", "<sized>", "<chunked>"]);
    }
}

#[test]
fn a_body_is_asked_for_only_if_it_is_wanted() {
    let post = |path| {
        let head = "HTTP/1.1\r\nexpect: 100-continue\r\ncontent-length: 2";
        transcript(format!("POST {path} {head}\r\n\r\nhi").as_bytes(), 9)
    };
    assert!(post("/echo").starts_with("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200"));
    assert!(post("/").starts_with("HTTP/1.1 200") && post("/").contains("connection: close"));
}

#[test]
fn an_unread_body_is_never_taken_for_a_request() {
    let said =
        transcript(b"POST / HTTP/1.1\r\ncontent-length: 18\r\n\r\nGET / HTTP/1.1\r\n\r\n", 99);
    assert_eq!(said.matches("HTTP/1.1").count(), 1);
}

#[test]
fn a_body_that_is_cut_short_is_an_error() {
    assert!(
        transcript(b"POST /echo HTTP/1.1\r\ncontent-length: 9\r\n\r\nhi", 9).contains("broken")
    );
}

#[test]
fn head_gets_no_body_and_an_old_client_one_answer() {
    assert!(transcript(b"HEAD / HTTP/1.1\r\n\r\n", 9).ends_with("\r\n\r\n"));
    assert_eq!(transcript(&b"GET / HTTP/1.0\r\n\r\n".repeat(2), 99).matches("<>").count(), 1);
}

#[test]
fn what_is_no_request_or_too_long_is_refused() {
    assert!(transcript(b"\0\0\0\x2d hello", 9).starts_with("HTTP/1.1 400"));
    let long = format!("GET /{} HTTP/1.1\r\n\r\n", "a".repeat(MAX_HEAD));
    assert!(transcript(long.as_bytes(), 4096).starts_with("HTTP/1.1 431"));
}

/// A panic would end the whole server.
#[test]
fn no_damaged_request_causes_a_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    let pieces: [&[u8]; 9] = [
        b"\r\n",
        b"ffffffffffffffffff",
        b"CONNECT",
        b"HEAD",
        b"expect: 100-continue\r\n",
        b"connection: close\r\n",
        b"content-length: 0\r\n",
        b"transfer-encoding: chunked\r\n",
        b"\xff;",
    ];
    for _ in 0..5000 {
        let mut input = THREE_REQUESTS.to_vec();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..input.len() - 4);
            let piece = pieces[random.usize(..pieces.len())];
            input.splice(at..at + random.usize(..5), piece.iter().copied());
        }
        let said = transcript(&input, random.usize(1..200));
        assert!(said.is_empty() || said.starts_with("HTTP/1."), "{said}");
    }
}
