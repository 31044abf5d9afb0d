//! Decoding requests and encoding replies.

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use zabra_proto::jute::{Put, Reader};
use zabra_proto::{
    CreateMode, Multi, Op, Read, ReplyHeader, Request, Stat, Write, Zxid, frame, path,
};

const PATH: &[u8] = b"/services/orders/instances/member-0000012345";
const VALUE: &[u8] = &[7; 100];

fn decode(criterion: &mut Criterion) {
    let (set, mut ops) = (Op::SetData { path: PATH, data: Some(VALUE), version: -1 }, Vec::new());
    let mut group = criterion.benchmark_group("decode");
    for (name, request) in [
        ("get_data", Request::Read(Read::GetData { path: PATH, watch: false })),
        ("set_data", Request::Write(Write::One(set))),
        ("create", Request::Write(Write::One(Op::create(PATH, VALUE, CreateMode::Persistent)))),
        ("multi_of_10", Request::Write(Write::Multi(Multi::build(&mut ops, [set; 10])))),
    ] {
        let mut bytes = Vec::new();
        request.encode(1, &mut bytes);
        group.bench_function(name, |bencher| bencher.iter(|| decode_frame(black_box(&bytes))));
    }
}

fn decode_frame(mut bytes: &[u8]) -> (i32, Request<'_>) {
    let mut reader = Reader::new(frame::split(&mut bytes, 1 << 20).unwrap().unwrap());
    let (xid, opcode) = (reader.get().unwrap(), reader.get().unwrap());
    (xid, Request::decode(opcode, reader.rest()).unwrap())
}

fn encode(criterion: &mut Criterion) {
    let reply = (ReplyHeader { xid: 1, zxid: Zxid(1), err: 0 }, VALUE, Stat::default());
    let mut out = Vec::new();
    criterion.bench_function("encode/get_data_reply", |bencher| {
        bencher.iter(|| {
            let (header, value, stat) = *black_box(&reply);
            out.clear();
            frame::write(black_box(&mut out), |out| _ = out.put(header).put(value).put(stat));
        })
    });
}

fn check_path(criterion: &mut Criterion) {
    criterion.bench_function("path/is_valid", |bencher| {
        bencher.iter(|| path::is_valid(black_box(PATH)))
    });
}

criterion_group!(benches, decode, encode, check_path);
criterion_main!(benches);
