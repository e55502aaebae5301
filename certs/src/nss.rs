//! Writes the certificate database that NSS, and so Chromium, reads: `cert9.db`.
//!
//! It is SQLite, with a row for each PKCS #11 object and a column for each attribute, named by its number in hex.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use rusqlite::{Connection, params_from_iter};
use rustls::pki_types::CertificateDer;
use yasna::Tag;

use crate::error::Error;

const CKA_CLASS: u32 = 0;
const CKA_TOKEN: u32 = 1;
const CKA_PRIVATE: u32 = 2;
const CKA_LABEL: u32 = 3;
const CKA_VALUE: u32 = 0x11;
const CKA_CERTIFICATE_TYPE: u32 = 0x80;
const CKA_ISSUER: u32 = 0x81;
const CKA_SERIAL_NUMBER: u32 = 0x82;
const CKA_SUBJECT: u32 = 0x101;
const CKA_ID: u32 = 0x102;
const CKA_MODIFIABLE: u32 = 0x170;
const CKA_TRUST_SERVER_AUTH: u32 = 0xce53_6358;
const CKA_TRUST_CLIENT_AUTH: u32 = 0xce53_6359;
const CKA_TRUST_CODE_SIGNING: u32 = 0xce53_635a;
const CKA_TRUST_EMAIL_PROTECTION: u32 = 0xce53_635b;
const CKA_TRUST_STEP_UP_APPROVED: u32 = 0xce53_6360;
const CKA_CERT_SHA1_HASH: u32 = 0xce53_63b4;

const CKO_CERTIFICATE: u32 = 1;
const CKO_NSS_TRUST: u32 = 0xce53_4353;
const CKC_X_509: u32 = 0;
const CKT_NSS_TRUSTED_DELEGATOR: u32 = 0xce53_4352;
const CKT_NSS_MUST_VERIFY_TRUST: u32 = 0xce53_4353;

/// The attributes that NSS gives a column. It needs them all in order to add objects of its own.
const COLUMNS: &str = "a0, a1, a2, a3, a10, a11, a12, a80, a81, a82, a83, a84, a85, a86, a87, a88, a89, a8a, a8b, a90, \
    a100, a101, a102, a103, a104, a105, a106, a107, a108, a109, a10a, a10b, a10c, a110, a111, a120, a121, a122, a123, \
    a124, a125, a126, a127, a128, a129, a130, a131, a132, a133, a134, a160, a161, a162, a163, a164, a165, a166, a170, \
    a180, a181, a200, a201, a202, a210, a300, a301, a302, a400, a401, a402, a403, a404, a405, a406, a480, a481, a482, \
    a500, a501, a502, a503, a40000211, a40000212, a80000001, ace534351, ace534352, ace534353, ace534354, ace534355, \
    ace534356, ace534357, ace534358, ace534364, ace534365, ace534366, ace534367, ace534368, ace534369, ace534373, \
    ace534374, ace536351, ace536352, ace536353, ace536354, ace536355, ace536356, ace536357, ace536358, ace536359, \
    ace53635a, ace53635b, ace53635c, ace53635d, ace53635e, ace53635f, ace536360, ace5363b4, ace5363b5, ad5a0db00";

type Object = Vec<(u32, Vec<u8>)>;

/// A database that trusts each of the roots to identify servers.
pub fn nss_store<'a>(roots: impl IntoIterator<Item = &'a CertificateDer<'static>>) -> Result<Vec<u8>, Error> {
    let file = tempfile::NamedTempFile::new()?;
    let database = Connection::open(file.path())?;
    database.execute_batch(&format!(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
         CREATE TABLE nssPublic (id PRIMARY KEY UNIQUE ON CONFLICT ABORT, {COLUMNS});"
    ))?;
    let mut id = 0;
    for root in roots {
        for object in objects(root)? {
            id += 1;
            let columns: String = object.iter().map(|(attribute, _)| format!(", a{attribute:x}")).collect();
            let slots = ", ?".repeat(object.len());
            let values = params_from_iter(object.iter().map(|(_, value)| value));
            database.execute(&format!("INSERT INTO nssPublic (id{columns}) VALUES ({id}{slots})"), values)?;
        }
    }
    Ok(std::fs::read(file.path())?)
}

/// The certificate itself, and the statement that it is trusted.
fn objects(root: &[u8]) -> Result<[Object; 2], Error> {
    let names = Names::of(root).or(Err(Error::NoCertificate))?;
    let hash = digest(&SHA1_FOR_LEGACY_USE_ONLY, root).as_ref().to_vec();
    let number = |value: u32| value.to_be_bytes().to_vec();
    let label = format!("Garita {:02x}{:02x}{:02x}{:02x}", hash[0], hash[1], hash[2], hash[3]);
    let common = vec![
        (CKA_TOKEN, vec![1]),
        (CKA_PRIVATE, vec![0]),
        (CKA_MODIFIABLE, vec![1]),
        (CKA_LABEL, label.into_bytes()),
        (CKA_ISSUER, names.issuer),
        (CKA_SERIAL_NUMBER, names.serial_number),
    ];
    let certificate = vec![
        (CKA_CLASS, number(CKO_CERTIFICATE)),
        (CKA_CERTIFICATE_TYPE, number(CKC_X_509)),
        (CKA_VALUE, root.to_vec()),
        (CKA_SUBJECT, names.subject),
        (CKA_ID, hash.clone()),
    ];
    let trust = vec![
        (CKA_CLASS, number(CKO_NSS_TRUST)),
        (CKA_CERT_SHA1_HASH, hash),
        (CKA_TRUST_SERVER_AUTH, number(CKT_NSS_TRUSTED_DELEGATOR)),
        (CKA_TRUST_CLIENT_AUTH, number(CKT_NSS_MUST_VERIFY_TRUST)),
        (CKA_TRUST_CODE_SIGNING, number(CKT_NSS_MUST_VERIFY_TRUST)),
        (CKA_TRUST_EMAIL_PROTECTION, number(CKT_NSS_MUST_VERIFY_TRUST)),
        (CKA_TRUST_STEP_UP_APPROVED, vec![0]),
    ];
    Ok([[common.clone(), certificate].concat(), [common, trust].concat()])
}

/// The fields by which NSS finds a certificate, each as DER.
struct Names {
    serial_number: Vec<u8>,
    issuer: Vec<u8>,
    subject: Vec<u8>,
}

impl Names {
    /// The order of the fields is that of RFC 5280, section 4.1.
    fn of(certificate: &[u8]) -> yasna::ASN1Result<Self> {
        let invalid = || yasna::ASN1Error::new(yasna::ASN1ErrorKind::Invalid);
        let elements = |der: &[u8]| yasna::parse_der(der, |reader| reader.collect_sequence_of(|each| each.read_der()));
        let mut fields = elements(elements(certificate)?.first().ok_or_else(invalid)?)?;
        let first = yasna::parse_der(fields.first().ok_or_else(invalid)?, |reader| reader.read_tagged_der())?;
        // Only a certificate of version 1 has no version field.
        if first.tag() == Tag::context(0) {
            fields.remove(0);
        }
        match &fields[..] {
            [serial_number, _algorithm, issuer, _validity, subject, ..] => {
                Ok(Self { serial_number: serial_number.clone(), issuer: issuer.clone(), subject: subject.clone() })
            }
            _ => Err(invalid()),
        }
    }
}
