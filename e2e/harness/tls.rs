//! A server on loopback, with a certificate of its own making.

use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use rustls::{ServerConfig, ServerConnection, StreamOwned};

/// Gives each connection a thread. Returns the origin, and the certificate as PEM.
pub fn serve_tls(
    answer: impl Fn(StreamOwned<ServerConnection, TcpStream>) + Clone + Send + 'static,
) -> (String, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("https://{}", listener.local_addr().unwrap());
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = rustls::pki_types::PrivateKeyDer::try_from(made.signing_key.serialize_der()).unwrap();
    #[allow(deprecated, reason = "the same provider as the product's")]
    let config = Arc::new(
        ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![made.cert.der().clone()], key)
            .unwrap(),
    );
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let (stream, answer) =
                (StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket), answer.clone());
            std::thread::spawn(move || answer(stream));
        }
    });
    (origin, made.cert.pem())
}
