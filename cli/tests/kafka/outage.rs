use crate::{
    broker,
    rig::{Rig, append},
    support::eventually,
};

#[test]
#[ignore = "needs a broker"]
fn a_relay_that_is_idle_while_the_broker_restarts_goes_on() {
    let rig = Rig::new(2);
    let relay = rig.follow("");
    append(&rig.topic, 0..100);
    rig.wait_until_forwarded();
    broker::control("stop");
    broker::control("start");
    append(&rig.topic, 100..200);
    rig.wait_until_forwarded();
    relay.signal("TERM");
    relay.ending().ok();
    rig.assert_same_on_both_sides();
}

#[test]
#[ignore = "needs a broker"]
fn relays_ride_out_a_crash_of_the_broker() {
    // One waits in its transaction, and the other's is timed out before the broker is back.
    let (rigs, member) = ([Rig::new(3), Rig::new(3)], broker::group_member("onlooker"));
    let mut relays = [rigs[0].follow(""), rigs[1].follow("-X transaction.timeout.ms=2000")];
    for rig in &rigs {
        append(&rig.topic, 0..100);
        rig.wait_until_forwarded();
    }
    let before = broker::end(&member, &rigs[1].name);
    rigs.iter().for_each(|rig| append(&rig.topic, 100..60_000));
    while broker::end(&member, &rigs[1].name) <= before + 1 {}
    broker::control("crash");
    rigs.iter().for_each(|rig| append(&rig.topic, 60_000..61_000));
    eventually(|| relays.iter().all(|relay| relay.said().contains("trouble with Kafka")));

    let waiting = Rig::without_kafka_topic(Default::default());
    waiting.relay("--give-up-after 2s").fails(1, &["gave up", broker::ADDRESS, "Connection refused"]);
    let interrupted = waiting.follow("");
    eventually(|| interrupted.said().contains("still trying"));
    interrupted.signal("INT");
    interrupted.ending().ok();

    broker::control("start");
    for (rig, relay) in rigs.iter().zip(&mut relays) {
        rig.wait_until_forwarded();
        assert!(relay.is_running());
        rig.assert_same_on_both_sides();
        assert!(relay.said().contains("answers again"));
    }
}
