//! ZooKeeper stores no session passwords. It derives each from the id, with `java.util.Random`.

use zabra_proto::{Password, SessionId};

/// Fixed in ZooKeeper's source, so the passwords are no secret from anyone who knows the id.
const SALT: u64 = 0xb341_5c00;
const MULTIPLIER: u64 = 0x5_deec_e66d;

pub fn password(session: SessionId) -> Password {
    let (mut state, mut password) = (session.0 ^ SALT ^ MULTIPLIER, Password::default());
    for word in password.as_chunks_mut().0 {
        state = state.wrapping_mul(MULTIPLIER).wrapping_add(11);
        *word = ((state >> 16) as u32).to_le_bytes();
    }
    password
}

#[test]
fn a_password_is_the_one_that_zookeeper_gives() {
    let given = 0x054c_c74a_3732_7db2_15e7_02e2_0c73_f005_u128;
    assert_eq!(password(SessionId(0x0100_0000_0000_0001)), given.to_be_bytes());
}
