//! Which resume tokens a session accepts.

use moorline_core::id::SessionId;
use moorline_core::resume::{Proofs, ResumeToken};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

const SESSION: SessionId = SessionId([7; 16]);

/// Tokens for one session, and its proofs after a welcome that carried the first.
fn welcomed<const N: usize>() -> (Proofs, [ResumeToken; N]) {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let tokens = std::array::from_fn(|_| ResumeToken::generate(SESSION, &mut rng));
    (Proofs { current: tokens[0].proof(), previous: None }, tokens)
}

#[test]
fn a_token_survives_its_text_form() {
    let (proofs, [token]) = welcomed();
    let parsed = ResumeToken::parse(&token.encode()).unwrap();
    assert_eq!((parsed.session, parsed.proof()), (SESSION, proofs.current));
}

#[test]
fn text_of_another_length_or_alphabet_is_no_token() {
    let text = welcomed::<1>().1[0].encode();
    let (longer, foreign) = (format!("{text}AAAA"), format!("é{}", &text[2..]));
    for bad in ["", &text[..20], &text[..40], &longer, &foreign] {
        assert!(ResumeToken::parse(bad).is_none(), "{bad}");
    }
}

#[test]
fn knowing_the_session_is_not_enough() {
    let (proofs, [_, guess, next]) = welcomed();
    assert_eq!(proofs.exchange(&guess, &next), None);
}

#[test]
fn the_stored_proof_resumes_nothing() {
    use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

    let (proofs, [_, next]) = welcomed();
    let forged = BASE64_URL_SAFE_NO_PAD.encode([SESSION.0, proofs.current].concat());
    assert_eq!(proofs.exchange(&ResumeToken::parse(&forged).unwrap(), &next), None);
}

#[test]
fn any_number_of_lost_welcomes_costs_nothing() {
    let (mut proofs, [held, lost @ .., arrived, next]) = welcomed::<6>();
    for token in lost.iter().chain([&arrived]) {
        proofs = proofs.exchange(&held, token).unwrap();
    }
    assert!(proofs.exchange(&arrived, &next).is_some());
    assert!(lost.iter().all(|token| proofs.exchange(token, &next).is_none()));
}

#[test]
fn using_the_new_token_retires_the_old() {
    let (proofs, [first, second, third, next]) = welcomed();
    let proofs = proofs.exchange(&first, &second).unwrap().exchange(&second, &third).unwrap();
    let good = [first, second, third].map(|token| proofs.exchange(&token, &next).is_some());
    assert_eq!(good, [false, true, true]);
}

#[test]
fn debug_output_shows_only_the_session() {
    let (_, [token]) = welcomed();
    assert_eq!(format!("{token:?}"), format!("ResumeToken({SESSION}, ..)"));
}
