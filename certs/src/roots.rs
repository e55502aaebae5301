//! Trusted roots: the system's, a policy's extra ones, and the bundle that clients get.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::error::Error;

/// Where the distributions, and macOS, keep their roots in one file.
const SYSTEM_BUNDLES: [&str; 5] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// Where a machine's owner adds roots: on Debian and Alpine, Fedora, Arch, and SUSE.
const ANCHOR_FOLDERS: [&str; 5] = [
    "/usr/local/share/ca-certificates",
    "/etc/pki/ca-trust/source",
    "/etc/ca-certificates/trust-source",
    "/etc/pki/trust/anchors",
    "/usr/share/pki/trust/anchors",
];

/// The public roots, as Debian ships them.
const DEBIAN_ROOTS: &str = "/usr/share/ca-certificates/mozilla";

pub fn system_bundle() -> Option<&'static Path> {
    SYSTEM_BUNDLES.iter().map(Path::new).find(|path| path.exists())
}

/// Never taken from `SSL_CERT_FILE` or the like: whoever starts the daemon must not choose whom it trusts.
pub fn system_roots() -> &'static [CertificateDer<'static>] {
    static ROOTS: LazyLock<Vec<CertificateDer>> = LazyLock::new(|| {
        let Some(Ok(certificates)) = system_bundle().map(CertificateDer::pem_file_iter) else { return Vec::new() };
        certificates.filter_map(Result::ok).collect()
    });
    &ROOTS
}

/// Those of the system's roots that its owner has added, as mkcert does for servers on loopback.
pub fn added_roots() -> &'static [CertificateDer<'static>] {
    static ROOTS: LazyLock<Vec<CertificateDer>> = LazyLock::new(|| {
        let anchors: Vec<_> = ANCHOR_FOLDERS.iter().flat_map(|folder| certificates_under(Path::new(folder))).collect();
        // Where the shipped roots are known, so are those that were appended to the bundle by hand.
        let shipped = certificates_under(Path::new(DEBIAN_ROOTS));
        let is_added =
            |root: &&CertificateDer| anchors.contains(root) || (!shipped.is_empty() && !shipped.contains(root));
        system_roots().iter().filter(is_added).cloned().collect()
    });
    &ROOTS
}

/// Each file may be PEM or DER. One that is neither matches no root.
fn certificates_under(folder: &Path) -> Vec<CertificateDer<'static>> {
    let mut certificates = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            certificates.extend(certificates_under(&entry.path()));
        } else if let Ok(content) = fs::read(entry.path()) {
            certificates.extend(CertificateDer::pem_slice_iter(&content).filter_map(Result::ok));
            certificates.push(content.into());
        }
    }
    certificates
}

/// The certificates of a PEM file. Anything else in it, such as a key, is left out.
pub fn parse_roots(pem: &str) -> Result<Vec<CertificateDer<'static>>, Error> {
    let roots: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(garita_policy::text::clean(pem).as_bytes()).collect();
    let roots = roots.ok().filter(|roots| !roots.is_empty()).ok_or(Error::NoCertificate)?;
    for root in &roots {
        rustls::RootCertStore::empty().add(root.clone())?;
    }
    Ok(roots)
}

pub fn bundle<'a>(roots: impl IntoIterator<Item = &'a CertificateDer<'static>>) -> String {
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    roots.into_iter().map(|root| pem::encode_config(&pem::Pem::new("CERTIFICATE", root.to_vec()), config)).collect()
}

/// The roots as a JKS trust store, with Java's customary password.
pub fn java_store<'a>(roots: impl IntoIterator<Item = &'a CertificateDer<'static>>) -> Vec<u8> {
    const MAGIC_AND_VERSION: [u8; 8] = [0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2];
    const TRUSTED_CERTIFICATE: u32 = 2;
    let roots: Vec<_> = roots.into_iter().collect();
    let mut store = MAGIC_AND_VERSION.to_vec();
    store.extend((roots.len() as u32).to_be_bytes());
    for (index, root) in roots.into_iter().enumerate() {
        let alias = index.to_string();
        let creation_time = 0_u64;
        store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
        push_java_string(&mut store, &alias);
        store.extend(creation_time.to_be_bytes());
        push_java_string(&mut store, "X.509");
        store.extend((root.len() as u32).to_be_bytes());
        store.extend_from_slice(root);
    }

    // The format ends with a checksum over the password, this fixed phrase, and the content.
    let password: Vec<u8> = "changeit".encode_utf16().flat_map(u16::to_be_bytes).collect();
    let checksum = digest(&SHA1_FOR_LEGACY_USE_ONLY, &[&password[..], b"Mighty Aphrodite", &store].concat());
    store.extend(checksum.as_ref());
    store
}

fn push_java_string(out: &mut Vec<u8>, text: &str) {
    out.extend((text.len() as u16).to_be_bytes());
    out.extend(text.as_bytes());
}
