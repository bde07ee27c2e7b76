//! SCRAM (RFC 5802 and 7677) as Kafka has it: no channel binding, and passwords taken as they are.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use aws_lc_rs::{constant_time, digest, hmac, pbkdf2};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};

/// The iteration counts that Kafka accepts.
pub const ITERATIONS: RangeInclusive<u32> = 4096..=16_384;
/// The count that Kafka's tools choose.
pub const DEFAULT_ITERATIONS: u32 = 4096;
const SALT_BYTES: usize = 24;

/// The hash function of a SCRAM mechanism.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Hash {
    /// `SCRAM-SHA-256`.
    Sha256,
    /// `SCRAM-SHA-512`.
    Sha512,
}

/// A SASL mechanism.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    /// Sends the password itself.
    Plain,
    /// Proves the password without sending it.
    Scram(Hash),
}

/// What a broker keeps of a password. It can check a login, and cannot make one.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Credential {
    hash: Hash,
    salt: Vec<u8>,
    iterations: u32,
    stored_key: Vec<u8>,
    server_key: Vec<u8>,
}

/// A client's first message, as the broker reads it.
pub struct Greeting {
    /// Who the client claims to be.
    pub user: String,
    header: String,
    bare: String,
    nonce: String,
}

/// The broker's side of an exchange, once it has sent its challenge.
pub struct Challenge {
    greeting: Greeting,
    credential: Credential,
    nonce: String,
    message: String,
}

/// The client's side of an exchange.
pub struct Claim {
    hash: Hash,
    nonce: String,
    bare: String,
}

impl Hash {
    /// Both of them.
    pub const ALL: [Self; 2] = [Self::Sha256, Self::Sha512];

    /// Its number in Kafka's admin APIs.
    pub fn code(self) -> i8 {
        self as i8 + 1
    }

    /// The hash that has this number.
    pub fn from_code(code: i8) -> Option<Self> {
        Self::ALL.into_iter().find(|hash| hash.code() == code)
    }

    /// The length of its output.
    pub fn size_bytes(self) -> usize {
        self.hmac().digest_algorithm().output_len()
    }

    /// The RFC's `SaltedPassword`, which takes some milliseconds.
    pub fn salt_password(self, password: &[u8], salt: &[u8], iterations: u32) -> Vec<u8> {
        let algorithm = match self {
            Self::Sha256 => pbkdf2::PBKDF2_HMAC_SHA256,
            Self::Sha512 => pbkdf2::PBKDF2_HMAC_SHA512,
        };
        let iterations = NonZeroU32::new(iterations).unwrap_or(NonZeroU32::MIN);
        let mut salted = vec![0; self.size_bytes()];
        pbkdf2::derive(algorithm, iterations, salt, password, &mut salted);
        salted
    }

    fn hmac(self) -> hmac::Algorithm {
        match self {
            Self::Sha256 => hmac::HMAC_SHA256,
            Self::Sha512 => hmac::HMAC_SHA512,
        }
    }

    fn sign(self, key: &[u8], text: &str) -> Vec<u8> {
        let tag = hmac::sign(&hmac::Key::new(self.hmac(), key), text.as_bytes());
        tag.as_ref().into()
    }

    fn digest(self, bytes: &[u8]) -> Vec<u8> {
        let digest = digest::digest(self.hmac().digest_algorithm(), bytes);
        digest.as_ref().into()
    }
}

impl Mechanism {
    /// Each of them.
    pub const ALL: [Self; 3] = [
        Self::Plain,
        Self::Scram(Hash::Sha256),
        Self::Scram(Hash::Sha512),
    ];

    /// Its name in a handshake.
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::Scram(Hash::Sha256) => "SCRAM-SHA-256",
            Self::Scram(Hash::Sha512) => "SCRAM-SHA-512",
        }
    }
}

impl std::str::FromStr for Mechanism {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let mut all = Self::ALL.into_iter();
        all.find(|known| known.name().eq_ignore_ascii_case(name))
            .ok_or("the mechanisms are PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512")
    }
}

impl Credential {
    /// The credential of a password, with a new salt.
    pub fn new(hash: Hash, password: &str) -> Self {
        let salt = random_text().into_bytes();
        let salted = hash.salt_password(password.as_bytes(), &salt, DEFAULT_ITERATIONS);
        Self::from_salted(hash, salt, DEFAULT_ITERATIONS, &salted)
    }

    /// The credential of a password that the client has salted.
    pub fn from_salted(hash: Hash, salt: Vec<u8>, iterations: u32, salted: &[u8]) -> Self {
        Self {
            hash,
            salt,
            iterations,
            stored_key: hash.digest(&hash.sign(salted, "Client Key")),
            server_key: hash.sign(salted, "Server Key"),
        }
    }

    /// Stands in for a user who does not exist, so that a stranger cannot tell. No password fits it.
    pub fn decoy(hash: Hash, secret: &[u8], user: &str) -> Self {
        let salt = URL_SAFE_NO_PAD.encode(&hash.sign(secret, user)[..SALT_BYTES]);
        Self::from_salted(
            hash,
            salt.into(),
            DEFAULT_ITERATIONS,
            random_text().as_bytes(),
        )
    }

    /// The mechanism that it serves.
    pub fn hash(&self) -> Hash {
        self.hash
    }

    /// How often the password was hashed.
    pub fn iterations(&self) -> u32 {
        self.iterations
    }

    /// Whether it was made from this password, which takes some milliseconds to tell.
    pub fn fits(&self, password: &[u8]) -> bool {
        let salted = self
            .hash
            .salt_password(password, &self.salt, self.iterations);
        self.has_client_key(&self.hash.sign(&salted, "Client Key"))
    }

    fn has_client_key(&self, key: &[u8]) -> bool {
        constant_time::verify_slices_are_equal(&self.hash.digest(key), &self.stored_key).is_ok()
    }
}

impl std::fmt::Debug for Credential {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Credential({:?})", self.hash)
    }
}

impl Greeting {
    /// Nothing, if the message is malformed or asks to act as another user.
    pub fn read(message: &[u8]) -> Option<Self> {
        let message = str::from_utf8(message).ok()?;
        let (binding, rest) = message.split_once(',')?;
        let (acting_as, bare) = rest.split_once(',')?;
        let mut fields = bare.split(',');
        let user = fields.next()?.strip_prefix("n=")?;
        let nonce = fields.next()?.strip_prefix("r=")?;
        let as_self = acting_as.is_empty() || acting_as.strip_prefix("a=") == Some(user);
        (matches!(binding, "n" | "y") && as_self).then(|| Self {
            user: user.replace("=2C", ",").replace("=3D", "="),
            header: format!("{binding},{acting_as},"),
            bare: bare.into(),
            nonce: nonce.into(),
        })
    }

    /// Asks the client to prove that it has the password of `credential`.
    pub fn challenge(self, credential: Credential) -> Challenge {
        self.challenge_with(credential, &random_text())
    }

    fn challenge_with(self, credential: Credential, own_nonce: &str) -> Challenge {
        let nonce = format!("{}{own_nonce}", self.nonce);
        let (salt, iterations) = (STANDARD.encode(&credential.salt), credential.iterations);
        Challenge {
            message: format!("r={nonce},s={salt},i={iterations}"),
            greeting: self,
            credential,
            nonce,
        }
    }
}

impl Challenge {
    /// What the broker sends.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Who the client claims to be.
    pub fn user(&self) -> &str {
        &self.greeting.user
    }

    /// What the client must match.
    pub fn credential(&self) -> &Credential {
        &self.credential
    }

    /// The broker's last message, if the client's answer proves the password.
    pub fn verify(&self, answer: &[u8]) -> Option<String> {
        let (unproved, proof) = str::from_utf8(answer).ok()?.rsplit_once(",p=")?;
        let mut fields = unproved.split(',');
        let header = STANDARD.decode(fields.next()?.strip_prefix("c=")?).ok()?;
        // librdkafka before 2.6.1 puts its own nonce in front once more, and Kafka lets it.
        let is_fresh = fields.next()?.strip_prefix("r=")?.ends_with(&self.nonce);
        let (credential, hash) = (&self.credential, self.credential.hash);
        let said = format!("{},{},{unproved}", self.greeting.bare, self.message);
        let proof = STANDARD.decode(proof).ok()?;
        let client_key = xor(&proof, &hash.sign(&credential.stored_key, &said));
        let proved = is_fresh
            && header == self.greeting.header.as_bytes()
            && proof.len() == hash.size_bytes()
            && credential.has_client_key(&client_key);
        proved.then(|| server_proof(credential, &said))
    }
}

impl Claim {
    /// Begins an exchange.
    pub fn new(hash: Hash, user: &str) -> Self {
        Self::with_nonce(hash, user, random_text())
    }

    fn with_nonce(hash: Hash, user: &str, nonce: String) -> Self {
        let user = user.replace('=', "=3D").replace(',', "=2C");
        let bare = format!("n={user},r={nonce}");
        Self { hash, nonce, bare }
    }

    /// The client's first message.
    pub fn greeting(&self) -> String {
        format!("n,,{}", self.bare)
    }

    /// The answer to a sound challenge, and what a broker that knows the user will say to it.
    pub fn answer(&self, challenge: &[u8], password: &str) -> Option<(String, String)> {
        let (hash, challenge) = (self.hash, str::from_utf8(challenge).ok()?);
        let mut fields = challenge.split(',');
        let nonce = fields.next()?.strip_prefix("r=")?;
        let salt = STANDARD.decode(fields.next()?.strip_prefix("s=")?).ok()?;
        let iterations = fields.next()?.strip_prefix("i=")?.parse().ok()?;
        if !nonce.starts_with(&self.nonce) || !ITERATIONS.contains(&iterations) {
            return None;
        }
        let salted = hash.salt_password(password.as_bytes(), &salt, iterations);
        let credential = Credential::from_salted(hash, salt, iterations, &salted);
        let unproved = format!("c=biws,r={nonce}");
        let said = format!("{},{challenge},{unproved}", self.bare);
        let signature = hash.sign(&credential.stored_key, &said);
        let proof = STANDARD.encode(xor(&hash.sign(&salted, "Client Key"), &signature));
        Some((
            format!("{unproved},p={proof}"),
            server_proof(&credential, &said),
        ))
    }
}

/// 192 random bits as 32 characters: a salt, a nonce or a password.
pub fn random_text() -> String {
    let mut bytes = [0; SALT_BYTES];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has a source of randomness");
    URL_SAFE_NO_PAD.encode(bytes)
}

fn server_proof(credential: &Credential, said: &str) -> String {
    let signature = credential.hash.sign(&credential.server_key, said);
    format!("v={}", STANDARD.encode(signature))
}

fn xor(left: &[u8], right: &[u8]) -> Vec<u8> {
    left.iter().zip(right).map(|(a, b)| a ^ b).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_sides_follow_the_example_of_rfc_7677() {
        let (hash, salt) = (
            Hash::Sha256,
            STANDARD.decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap(),
        );
        let salted = hash.salt_password(b"pencil", &salt, 4096);
        let credential = Credential::from_salted(hash, salt, 4096, &salted);
        let claim = Claim::with_nonce(hash, "user", "rOprNGfwEbeRWgbNEkqO".into());
        let greeting = Greeting::read(claim.greeting().as_bytes()).unwrap();
        let challenge = greeting.challenge_with(credential, "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0");
        let (answer, expected) = claim
            .answer(challenge.message().as_bytes(), "pencil")
            .unwrap();
        assert!(answer.ends_with(",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="));
        assert_eq!(expected, "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
        assert_eq!(challenge.verify(answer.as_bytes()), Some(expected));
    }

    #[test]
    fn an_answer_serves_only_its_own_challenge_and_only_whole() {
        let credential = Credential::new(Hash::Sha512, "secret");
        let claim = Claim::new(Hash::Sha512, "a,b=2C");
        let [first, second] = [(); 2].map(|()| {
            let greeting = Greeting::read(claim.greeting().as_bytes()).unwrap();
            greeting.challenge(credential.clone())
        });
        assert_eq!(first.user(), "a,b=2C");
        let answer = |password| {
            claim
                .answer(first.message().as_bytes(), password)
                .unwrap()
                .0
        };
        let right = answer("secret").into_bytes();
        assert!(first.verify(&right).is_some());
        assert!(first.verify(answer("wrong").as_bytes()).is_none());
        assert!(second.verify(&right).is_none());
        assert!((0..right.len()).all(|end| first.verify(&right[..end]).is_none()));
        assert!(Greeting::read(b"n,a=admin,n=ana,r=1").is_none());
    }
}
