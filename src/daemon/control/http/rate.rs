//! How often clients may ask.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

/// Requests in a second, from one address and from all. A page with its preview makes about 35.
pub const OF_ONE_ADDRESS: u32 = 200;
const OF_ALL: u32 = 1000;
/// What a wrong password counts as, in requests.
const WRONG_PASSWORD: u32 = 100;
/// A second's requests may come at once.
const BURST: Duration = Duration::from_secs(1);

/// Each request is paid off over its share of a second. These are the times at which the debts end.
#[derive(Default)]
pub struct Rates {
    all: Duration,
    addresses: HashMap<IpAddr, Duration>,
}

impl Rates {
    pub fn admit(&mut self, address: IpAddr, now: Duration) -> bool {
        // With the limit on all, this also bounds the table.
        self.addresses.retain(|_, paid| *paid > now);
        let is_admitted = self.all.max(self.addresses.get(&address).copied().unwrap_or_default()) < now + BURST;
        if is_admitted {
            self.charge(address, 1, now);
        }
        is_admitted
    }

    pub fn wrong_password(&mut self, address: IpAddr, now: Duration) {
        self.charge(address, WRONG_PASSWORD, now);
    }

    fn charge(&mut self, address: IpAddr, requests: u32, now: Duration) {
        for (paid, rate) in [(&mut self.all, OF_ALL), (self.addresses.entry(address).or_default(), OF_ONE_ADDRESS)] {
            *paid = now.max(*paid) + BURST * requests / rate;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(number: u32) -> IpAddr {
        number.to_be_bytes().into()
    }

    #[test]
    fn a_flood_uses_up_only_its_own_share() {
        let (mut rates, mut admitted) = (Rates::default(), 0);
        for now in (0..10_000).map(Duration::from_millis) {
            admitted += u32::from(rates.admit(address(1), now));
            assert!(now.subsec_millis() % 25 != 0 || rates.admit(address(2), now));
        }
        assert_eq!(admitted, 11 * OF_ONE_ADDRESS);
    }

    #[test]
    fn many_addresses_share_one_limit_and_are_forgotten() {
        let mut rates = Rates::default();
        assert_eq!((0..3000).filter(|&number| rates.admit(address(number), Duration::ZERO)).count(), 1000);
        assert!(rates.admit(address(0), BURST));
        assert_eq!(rates.addresses.len(), 1);
    }

    #[test]
    fn passwords_can_be_tried_twice_a_second() {
        let (mut rates, mut tries) = (Rates::default(), 0);
        for now in (0..10_000).map(Duration::from_millis) {
            if rates.admit(address(1), now) {
                rates.wrong_password(address(1), now);
                tries += 1;
            }
        }
        assert_eq!(tries, 22);
    }
}
