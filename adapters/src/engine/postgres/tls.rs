//! What each `sslmode` checks of the server's certificate.
//!
//! Database servers often have certificates that libpq takes and the web's rules do not: one that is its own root, one
//! of X.509 version 1, as `openssl x509 -req` long made them, and one whose only name is its common name.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use sha2::{Digest, Sha256, Sha384, Sha512};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use x509_cert::der::oid::db::{rfc4519, rfc5280, rfc5912};
use x509_cert::der::{Decode, Encode, EncodeValue};
use x509_cert::{Certificate, Version};

use crate::error::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verify {
    Nothing,
    Chain,
    ChainAndName,
}

pub(super) struct TlsOptions {
    pub verify: Verify,
    /// Without them, the system's are used.
    pub roots: Option<PathBuf>,
    /// The client's certificate and key.
    pub identity: Option<(PathBuf, PathBuf)>,
    pub allows_1_2: bool,
    pub allows_1_3: bool,
    pub sends_name: bool,
}

/// What protects one connection.
#[derive(Clone)]
pub(super) struct Encryption {
    /// Such as `TLSv1.3`.
    pub version: String,
    /// The server has proved who it is.
    pub is_verified: bool,
    /// The hash of its certificate that SCRAM binds a login to.
    pub end_point: Option<Vec<u8>>,
}

#[derive(Clone)]
pub(super) struct Tls {
    connector: TlsConnector,
    verify: Verify,
}

impl Tls {
    pub fn new(options: &TlsOptions) -> Result<Self> {
        let verify = options.verify;
        let trusted = match (verify, &options.roots) {
            (Verify::Nothing, _) => Vec::new(),
            (_, Some(path)) => certificates(path)?,
            (_, None) => rustls_native_certs::load_native_certs().certs,
        };
        let trusted = trusted.into_iter().filter_map(|der| Some((Certificate::from_der(&der).ok()?, der))).collect();
        let provider = Arc::new(crypto::aws_lc_rs::default_provider());
        let verifier = Verifier { verify, trusted, algorithms: provider.signature_verification_algorithms };
        let versions = [(options.allows_1_2, &rustls::version::TLS12), (options.allows_1_3, &rustls::version::TLS13)];
        let versions: Vec<_> =
            versions.into_iter().filter_map(|(allowed, version)| allowed.then_some(version)).collect();
        let builder = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&versions)
            .map_err(|error| Error::config(format!("cannot set up TLS: {error}")))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match &options.identity {
            Some((certificate, key)) => {
                let private = PrivateKeyDer::from_pem_file(key).map_err(|error| unusable(key, error))?;
                builder.with_client_auth_cert(certificates(certificate)?, private).map_err(|e| unusable(key, e))?
            }
            None => builder.with_no_client_auth(),
        };
        (config.alpn_protocols, config.enable_sni) = (vec![b"postgresql".to_vec()], options.sends_name);
        Ok(Self { connector: Arc::new(config).into(), verify })
    }

    pub async fn secure<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        stream: S,
        host: &str,
    ) -> io::Result<(TlsStream<S>, Encryption)> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let stream = self.connector.connect(name, stream).await;
        let stream = stream.map_err(|error| io::Error::other(format!("TLS failed: {error}")))?;
        let (_, session) = stream.get_ref();
        let encryption = Encryption {
            version: session.protocol_version().and_then(|version| version.as_str()).unwrap_or("TLS").replace('_', "."),
            is_verified: self.verify != Verify::Nothing,
            end_point: session.peer_certificates().and_then(|chain| end_point(chain.first()?)),
        };
        Ok((stream, encryption))
    }
}

/// RFC 5929: the certificate's hash by the algorithm of its signature, and by SHA-256 in place of SHA-1.
fn end_point(der: &[u8]) -> Option<Vec<u8>> {
    Some(match Certificate::from_der(der).ok()?.signature_algorithm.oid {
        rfc5912::SHA_1_WITH_RSA_ENCRYPTION | rfc5912::SHA_256_WITH_RSA_ENCRYPTION | rfc5912::ECDSA_WITH_SHA_256 => {
            Sha256::digest(der).to_vec()
        }
        rfc5912::SHA_384_WITH_RSA_ENCRYPTION | rfc5912::ECDSA_WITH_SHA_384 => Sha384::digest(der).to_vec(),
        rfc5912::SHA_512_WITH_RSA_ENCRYPTION | rfc5912::ECDSA_WITH_SHA_512 => Sha512::digest(der).to_vec(),
        _ => return None,
    })
}

fn unusable(path: &Path, why: impl Display) -> Error {
    Error::config(format!("cannot use `{}` for TLS: {why}", path.display()))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(unusable(path, "it holds no PEM certificate")),
        found => found.map_err(|error| unusable(path, error)),
    }
}

#[derive(Debug)]
struct Verifier {
    verify: Verify,
    trusted: Vec<(Certificate, CertificateDer<'static>)>,
    algorithms: WebPkiSupportedAlgorithms,
}

fn decode(der: &[u8]) -> Result<Certificate, CertificateError> {
    Certificate::from_der(der).map_err(|_| CertificateError::BadEncoding)
}

fn check_dates(certificate: &Certificate, now: UnixTime) -> Result<(), CertificateError> {
    let validity = certificate.tbs_certificate.validity;
    match now.as_secs() {
        now if now < validity.not_before.to_unix_duration().as_secs() => Err(CertificateError::NotValidYet),
        now if now > validity.not_after.to_unix_duration().as_secs() => Err(CertificateError::Expired),
        _ => Ok(()),
    }
}

/// The contents of a DER value, which is how rustls names an algorithm.
fn contents(value: &impl EncodeValue) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    value.encode_value(&mut bytes).ok().map(|()| bytes)
}

/// Whether the key of `signer` made `signature`, by one of `algorithms`.
fn has_signed<'a>(
    signer: &Certificate,
    mut algorithms: impl Iterator<Item = &'a &'static dyn SignatureVerificationAlgorithm>,
    message: &[u8],
    signature: &[u8],
) -> bool {
    let key = &signer.tbs_certificate.subject_public_key_info;
    let kind = contents(&key.algorithm);
    algorithms.any(|algorithm| {
        kind.as_deref() == Some(algorithm.public_key_alg_id().as_ref())
            && algorithm.verify_signature(key.subject_public_key.raw_bytes(), message, signature).is_ok()
    })
}

impl Verifier {
    fn check_chain(
        &self,
        certificate: &Certificate,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), rustls::Error> {
        check_dates(certificate, now)?;
        let is_vouched_for = |roots: &[&(Certificate, CertificateDer<'static>)]| {
            if roots.iter().any(|(_, root)| root == der) {
                return Ok(());
            }
            if certificate.tbs_certificate.version == Version::V1 {
                let is_signed = roots.iter().any(|(root, _)| self.has_issued(root, certificate));
                return if is_signed { Ok(()) } else { Err(CertificateError::UnknownIssuer.into()) };
            }
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(roots.iter().map(|(_, root)| root.clone()));
            let parsed = ParsedCertificate::try_from(der)?;
            verify_server_cert_signed_by_trust_anchor(&parsed, &store, intermediates, now, self.algorithms.all)
        };
        // The web's rules do not look at a root's own dates.
        let (current, lapsed): (Vec<_>, Vec<_>) =
            self.trusted.iter().partition(|(root, _)| check_dates(root, now).is_ok());
        is_vouched_for(&current).map_err(|error| match is_vouched_for(&lapsed) {
            Ok(()) => rustls::Error::General("the root certificate has expired, or is not valid yet".into()),
            Err(_) => error,
        })
    }

    fn has_issued(&self, root: &Certificate, certificate: &Certificate) -> bool {
        let (kind, body) = (contents(&certificate.signature_algorithm), &certificate.tbs_certificate);
        let algorithms = self.algorithms.all.iter().filter(|a| kind.as_deref() == Some(a.signature_alg_id().as_ref()));
        root.tbs_certificate.subject == body.issuer
            && body.to_der().is_ok_and(|body| has_signed(root, algorithms, &body, certificate.signature.raw_bytes()))
    }
}

fn check_name(certificate: &Certificate, der: &CertificateDer<'_>, name: &ServerName<'_>) -> Result<(), rustls::Error> {
    let body = &certificate.tbs_certificate;
    if body.extensions.iter().flatten().any(|extension| extension.extn_id == rfc5280::ID_CE_SUBJECT_ALT_NAME) {
        return verify_server_name(&ParsedCertificate::try_from(der)?, name);
    }
    let (host, mut attributes) = (name.to_str(), body.subject.0.iter().flat_map(|part| part.0.iter()));
    let common = attributes.find(|attribute| attribute.oid == rfc4519::CN).map(|attribute| attribute.value.value());
    let fits = |common: &[u8]| match (common.strip_prefix(b"*."), host.split_once('.')) {
        (Some(domain), Some((_, rest))) => {
            matches!(name, ServerName::DnsName(_)) && domain.eq_ignore_ascii_case(rest.as_bytes())
        }
        _ => common.eq_ignore_ascii_case(host.as_bytes()),
    };
    if common.is_some_and(fits) { Ok(()) } else { Err(CertificateError::NotValidForName.into()) }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.verify != Verify::Nothing {
            let certificate = decode(der)?;
            self.check_chain(&certificate, der, intermediates, now)?;
            if self.verify == Verify::ChainAndName {
                check_name(&certificate, der, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let Some(certificate) = first_version(der) else {
            return crypto::verify_tls12_signature(message, der, signature, &self.algorithms);
        };
        let schemes = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signature.scheme);
        match has_signed(&certificate, schemes.flat_map(|(_, algorithms)| *algorithms), message, signature.signature())
        {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let Some(certificate) = first_version(der) else {
            return crypto::verify_tls13_signature(message, der, signature, &self.algorithms);
        };
        let key = certificate.tbs_certificate.subject_public_key_info.to_der();
        let key = key.map_err(|_| CertificateError::BadEncoding)?;
        crypto::verify_tls13_signature_with_raw_key(message, &key.into(), signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// The certificate, if it is one that rustls cannot take the key from.
fn first_version(der: &[u8]) -> Option<Certificate> {
    decode(der).ok().filter(|certificate| certificate.tbs_certificate.version == Version::V1)
}
