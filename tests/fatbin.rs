//! A fatbin is whole, or else an error.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use offload::{CacheLocation, Config, Emit, ErrorKind, Input, Observer, Options, Request, Session};

/// Cancels the work once the first image is finished.
#[derive(Default)]
struct AfterOneImage(AtomicBool);

impl Observer for AfterOneImage {
    fn phase(&self, name: &'static str, _took: Duration) {
        self.0.fetch_or(name == "verify", Ordering::Relaxed);
    }

    fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

#[test]
fn a_failure_to_make_its_ptx_is_reported() {
    let text = "target triple = \"nvptx64-nvidia-cuda\"\ndefine ptx_kernel void @k() { ret void }";
    let session = Session::new(Config { cache: CacheLocation::Off, ..Config::default() });
    let program = session.link(&[Input::bytes("k.ll", text.as_bytes())]).unwrap();
    let (options, observer) = (Options::default(), AfterOneImage::default());
    let request = Request { observer: &observer, ..Request::new(offload::target("sm_80").unwrap(), &options) };
    let error = program.output(Emit::Fatbin, &[request]).err().expect("the fatbin lacks its PTX");
    assert_eq!(error.kind, ErrorKind::Cancelled, "{error}");
}
