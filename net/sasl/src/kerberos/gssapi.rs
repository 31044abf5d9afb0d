//! The few calls of GSSAPI (RFC 2744) that a login needs, from MIT's library.
//!
//! The library is loaded when a JAAS section first asks for Kerberos, so neither the build nor a
//! server without Kerberos needs it.
//!
//! # Safety
//!
//! - The signatures and structs are those of `gssapi.h` and `gssapi_ext.h`, which the `.so.2` in
//!   the library's name fixes. The library is never unloaded.
//! - Every handle and buffer from the library has one owner here, which starts out null and
//!   releases it once, when dropped. Releasing null is allowed.
//! - Inputs are borrowed for the length of a call. The library copies what it keeps, and writes
//!   only through the pointers that are `&mut` here.
//! - A handle may move between threads but must not be used by two at once, so it is `Send` and
//!   not `Sync`.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::marker::PhantomData;
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use crate::LoginError;

const FILE: &str = "libgssapi_krb5.so.2";
/// Messages go to the log, and may quote a name that the other side made up.
const MAX_MESSAGE: usize = 500;

/// 1.2.840.113554.1.2.2, the mechanism, and 1.2.840.113554.1.2.2.1, its names.
const KERBEROS: Oid = Oid::new(b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02");
const PRINCIPAL_NAME: Oid = Oid::new(b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01");

const COMPLETE: u32 = 0;
const CONTINUE_NEEDED: u32 = 1;
const MUTUAL_FLAG: u32 = 2;
const INTEGRITY_FLAG: u32 = 32;
const ANONYMOUS_FLAG: u32 = 64;
const GENERAL_CODE: c_int = 1;
const MECHANISM_CODE: c_int = 2;

#[derive(Clone, Copy)]
pub enum Usage {
    Initiate = 1,
    Accept = 2,
}

#[repr(C)]
struct Oid(u32, *const u8);

impl Oid {
    const fn new(bytes: &'static [u8]) -> Oid {
        Oid(bytes.len() as u32, bytes.as_ptr())
    }
}

#[repr(C)]
struct OidSet<'a>(usize, &'a Oid);

#[repr(C)]
struct Buffer<'a>(usize, *const u8, PhantomData<&'a [u8]>);

fn lend(bytes: &[u8]) -> Buffer<'_> {
    Buffer(bytes.len(), bytes.as_ptr(), PhantomData)
}

#[repr(C)]
struct StoreEntry(*const c_char, *const c_char);

#[repr(C)]
struct Store(u32, *const StoreEntry);

type Raw = *mut c_void;
/// An optional argument or result that is always left out.
type Unused = *const c_void;
type Release = unsafe extern "C" fn(&mut u32, &mut Raw) -> u32;

/// Declares the functions once, for both the struct and the loading. Each takes a place for its
/// minor status first, and returns its major status.
macro_rules! library {
    ($($name:ident($($argument:ty),*);)*) => {
        pub struct Library {
            $($name: unsafe extern "C" fn(&mut u32, $($argument),*) -> u32,)*
            _loaded: libloading::Library,
        }

        fn load(file: &str) -> Result<Library, libloading::Error> {
            // SAFETY: the library's initialisers ask nothing of us, and see the module's notes.
            unsafe {
                let loaded = libloading::Library::new(file)?;
                Ok(Library { $($name: *loaded.get(stringify!($name))?,)* _loaded: loaded })
            }
        }
    };
}

library! {
    gss_import_name(&Buffer, &Oid, &mut Raw);
    gss_canonicalize_name(Raw, &Oid, &mut Raw);
    gss_display_name(Raw, &mut Buffer, Unused);
    gss_acquire_cred_from(Raw, u32, &OidSet, c_int, &Store, &mut Raw, Unused, Unused);
    gss_inquire_cred(Raw, &mut Raw, Unused, Unused, Unused);
    gss_init_sec_context(
        Raw, &mut Raw, Raw, &Oid, u32, u32, Unused, &Buffer, Unused, &mut Buffer, &mut u32, Unused
    );
    gss_accept_sec_context(
        &mut Raw, Raw, &Buffer, Unused, &mut Raw, Unused, &mut Buffer, &mut u32, Unused, Unused
    );
    gss_wrap(Raw, c_int, u32, &Buffer, Unused, &mut Buffer);
    gss_unwrap(Raw, &Buffer, &mut Buffer, Unused, Unused);
    gss_display_status(u32, c_int, Unused, &mut u32, &mut Buffer);
    gss_release_buffer(&mut Buffer);
    gss_release_name(&mut Raw);
    gss_release_cred(&mut Raw);
    gss_delete_sec_context(&mut Raw, Unused);
}

/// Calls a function, and gives its major status unless that is an error.
macro_rules! call {
    ($library:expr, $name:ident($($argument:expr),* $(,)?)) => {{
        let mut minor = 0;
        // SAFETY: handles are null or live, and the rest are references; see the module's notes.
        let major = unsafe { ($library.$name)(&mut minor, $($argument),*) };
        $library.check(major, minor)
    }};
}

/// A name or a credential.
struct Handle {
    raw: Raw,
    release: Release,
}

// SAFETY: the library ties no handle to a thread.
unsafe impl Send for Handle {}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: `release` is the function for this kind of handle, which has no other owner.
        unsafe { (self.release)(&mut 0, &mut self.raw) };
    }
}

/// A buffer for the library to fill.
struct Output(Buffer<'static>, &'static Library);

impl Output {
    fn bytes(&self) -> Vec<u8> {
        match self.0 {
            Buffer(0, ..) => Vec::new(),
            // SAFETY: the library has put that many bytes there, and they stay until the drop.
            Buffer(length, start, _) => unsafe { std::slice::from_raw_parts(start, length) }.into(),
        }
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        // SAFETY: the buffer is null or the library's, and has no other owner.
        unsafe { (self.1.gss_release_buffer)(&mut 0, &mut self.0) };
    }
}

impl Library {
    pub fn get() -> Result<&'static Library, String> {
        static LIBRARY: LazyLock<Result<Library, libloading::Error>> = LazyLock::new(|| load(FILE));
        LIBRARY.as_ref().map_err(|error| {
            std::error::Error::source(error).map_or(format!("{FILE}: {error}"), ToString::to_string)
        })
    }

    /// `store` says where to look, as pairs such as `keytab` and its name.
    pub fn credential(
        &'static self,
        principal: Option<&str>,
        usage: Usage,
        store: &[(&CStr, &str)],
    ) -> Result<Credential, LoginError> {
        let name = principal.map_or(Ok(self.no_name()), |principal| self.name(principal))?;
        let values: Vec<CString> = (store.iter().map(|(_, value)| CString::new(*value)))
            .collect::<Result<_, _>>()
            .map_err(|error| LoginError::Kerberos(error.to_string()))?;
        let entries: Vec<StoreEntry> = (store.iter().zip(&values))
            .map(|((key, _), value)| StoreEntry(key.as_ptr(), value.as_ptr()))
            .collect();
        let store = Store(entries.len() as u32, entries.as_ptr());
        let (mechanisms, usage) = (OidSet(1, &KERBEROS), usage as c_int);
        let mut handle = Handle { raw: null_mut(), release: self.gss_release_cred };
        let raw = &mut handle.raw;
        call!(
            self,
            gss_acquire_cred_from(name.raw, 0, &mechanisms, usage, &store, raw, null(), null())
        )?;
        Ok(Credential { library: self, handle })
    }

    /// The principal with its realm.
    pub fn complete(&'static self, principal: &str) -> Result<String, LoginError> {
        let (name, mut whole) = (self.name(principal)?, self.no_name());
        call!(self, gss_canonicalize_name(name.raw, &KERBEROS, &mut whole.raw))?;
        self.display(&whole)
    }

    fn no_name(&self) -> Handle {
        Handle { raw: null_mut(), release: self.gss_release_name }
    }

    fn name(&'static self, principal: &str) -> Result<Handle, LoginError> {
        let mut name = self.no_name();
        call!(self, gss_import_name(&lend(principal.as_bytes()), &PRINCIPAL_NAME, &mut name.raw))?;
        Ok(name)
    }

    fn display(&'static self, name: &Handle) -> Result<String, LoginError> {
        let mut text = self.output();
        call!(self, gss_display_name(name.raw, &mut text.0, null()))?;
        String::from_utf8(text.bytes())
            .map_err(|error| LoginError::BadName(String::from_utf8_lossy(error.as_bytes()).into()))
    }

    fn output(&'static self) -> Output {
        Output(Buffer(0, null(), PhantomData), self)
    }

    fn check(&'static self, major: u32, minor: u32) -> Result<u32, LoginError> {
        if matches!(major, COMPLETE | CONTINUE_NEEDED) {
            return Ok(major);
        }
        let explain = |code, kind| {
            let mut text = self.output();
            // SAFETY: any code may be asked about, and the rest are references.
            unsafe { (self.gss_display_status)(&mut 0, code, kind, null(), &mut 0, &mut text.0) };
            String::from_utf8_lossy(&text.bytes()).chars().take(MAX_MESSAGE).collect::<String>()
        };
        let detail = (minor != 0).then(|| explain(minor, MECHANISM_CODE));
        let detail = detail.filter(|text| !matches!(text.as_str(), "" | "Success"));
        Err(LoginError::Kerberos(detail.unwrap_or_else(|| explain(major, GENERAL_CODE))))
    }
}

/// A service's keys or a user's tickets.
pub struct Credential {
    library: &'static Library,
    handle: Handle,
}

impl Credential {
    pub fn principal(&self) -> Result<String, LoginError> {
        let (library, mut name) = (self.library, self.library.no_name());
        call!(library, gss_inquire_cred(self.handle.raw, &mut name.raw, null(), null(), null()))?;
        library.display(&name)
    }
}

/// One side's state in one login.
pub struct Context {
    raw: Raw,
    credential: Credential,
}

// SAFETY: the library ties no handle to a thread.
unsafe impl Send for Context {}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the context is null or live, and has no other owner.
        unsafe { (self.credential.library.gss_delete_sec_context)(&mut 0, &mut self.raw, null()) };
    }
}

impl Context {
    pub fn new(credential: Credential) -> Context {
        Context { raw: null_mut(), credential }
    }

    /// Checks a ticket. Gives its owner, and the server's proof if the client asked for one.
    pub fn accept(&mut self, token: &[u8]) -> Result<(String, Vec<u8>), LoginError> {
        let Credential { library, handle: keys } = &self.credential;
        let (mut client, mut proof, mut flags) = (library.no_name(), library.output(), 0);
        let status = call!(
            library,
            gss_accept_sec_context(
                &mut self.raw,
                keys.raw,
                &lend(token),
                null(),
                &mut client.raw,
                null(),
                &mut proof.0,
                &mut flags,
                null(),
                null(),
            )
        )?;
        if status != COMPLETE || flags & ANONYMOUS_FLAG != 0 {
            return Err(LoginError::Malformed("it is not a ticket that names its owner"));
        }
        Ok((library.display(&client)?, proof.bytes()))
    }

    /// Gives whether `server` has proved itself by now, and the token for it.
    pub fn initiate(&mut self, server: &str, token: &[u8]) -> Result<(bool, Vec<u8>), LoginError> {
        let Credential { library, handle: tickets } = &self.credential;
        let (server, mut answer, mut flags) = (library.name(server)?, library.output(), 0);
        let status = call!(
            library,
            gss_init_sec_context(
                tickets.raw,
                &mut self.raw,
                server.raw,
                &KERBEROS,
                MUTUAL_FLAG | INTEGRITY_FLAG,
                0,
                null(),
                &lend(token),
                null(),
                &mut answer.0,
                &mut flags,
                null(),
            )
        )?;
        if status == COMPLETE && flags & MUTUAL_FLAG == 0 {
            return Err(LoginError::UnprovenServer);
        }
        Ok((status == COMPLETE, answer.bytes()))
    }

    /// Signs a message.
    pub fn wrap(&mut self, message: &[u8]) -> Result<Vec<u8>, LoginError> {
        let library = self.credential.library;
        let mut token = library.output();
        call!(library, gss_wrap(self.raw, 0, 0, &lend(message), null(), &mut token.0))?;
        Ok(token.bytes())
    }

    /// Checks a signed message.
    pub fn unwrap(&mut self, token: &[u8]) -> Result<Vec<u8>, LoginError> {
        let library = self.credential.library;
        // A copy, since C's signature leaves the library free to work in place.
        let (mut token, mut message) = (token.to_vec(), library.output());
        let token = Buffer(token.len(), token.as_mut_ptr(), PhantomData);
        call!(library, gss_unwrap(self.raw, &token, &mut message.0, null(), null()))?;
        Ok(message.bytes())
    }
}
