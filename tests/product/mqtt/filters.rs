//! Content filters and rules, asked for in MQTT's own terms.

use super::*;

const RULES: &str = r#"
[[rule]]
name = "hot"
where = "data.temp > 70"

[[rule]]
name = "twice"
from = "hot"
count = 2
within = "1h"
"#;

fn reading(topic: &str, temp: u32) -> Message {
    message(topic, format!("{{\"temp\": {temp}}}")).at(1)
}

fn condition(expression: &str) -> [Property; 1] {
    [Property::user("where", expression)]
}

#[test]
fn where_in_the_filter_passes_what_fits_both_the_expression_and_the_topic() {
    let (daemon, broker) = start("");
    for broker in [broker.speaking(V3), broker] {
        let filter = "$where/data.temp > 70/plant/+";
        let mut subscriber = broker.subscriber(filter, 1);
        let hot = [reading("plant/7", 71)];
        broker.publish(&[reading("plant/7", 70), reading("ship/7", 99), message("plant/7", "hot"), hot[0].clone()]);
        subscriber.expect(&hot);
        let event = r#"{"type":"plant.8","data":{"temp":80}}"#;
        daemon.publish(format!("{}\n{event}", event.replace("80", "8")));
        subscriber.expect(&[message("plant/8", event).at(1)]);
        assert_eq!(subscriber.unsubscribe(&["plant/+", filter]), broker.either(vec![], vec![0x11, 0]));
        broker.publish(&hot);
        subscriber.expect(&[]);
    }
}

#[test]
fn a_filter_that_passes_nothing_comes_and_goes_without_disturbing_the_others() {
    let (_daemon, broker) = start("");
    let (mut subscriber, messages) = (broker.subscriber("a", 1), [reading("a", 1), reading("b", 1)]);
    for _ in 0..2 {
        assert_eq!(subscriber.request(&[("$where/false/#", 1)], &[]), [1]);
        broker.publish(&messages);
        subscriber.expect(&messages[..1]);
        assert_eq!(subscriber.unsubscribe(&["$where/false/#"]), [0]);
        broker.publish(&messages);
        subscriber.expect(&messages[..1]);
    }
    assert_eq!(subscriber.request(&[("$where/false/#", 1)], &[]), [1]);
    drop(subscriber);
    let mut next = broker.subscriber("b", 1);
    broker.publish(&messages);
    next.expect(&messages[1..]);
}

#[test]
fn the_expression_is_percent_decoded_and_the_topic_filter_is_not() {
    let (_daemon, broker) = start("");
    let mut subscriber = broker.subscriber("$where/data.temp %2B 1 == 8 and type != '%23%2F%25'/#", 1);
    let mut literal = broker.subscriber("$where/true/100%25", 1);
    let messages = [reading("a", 8), reading("100%", 7), reading("100%25", 7)];
    broker.publish(&messages);
    subscriber.expect(&messages[1..]);
    literal.expect(&messages[2..]);
}

#[test]
fn a_where_property_applies_to_each_filter_of_its_subscribe_until_that_is_replaced() {
    let (_daemon, broker) = start("");
    let mut subscriber = broker.subscriber("c", 1);
    let properties = [Property::user("note", "false"), Property::user("where", "data.temp / 2 > 35")];
    assert_eq!(subscriber.request(&[("a", 1), ("b/#", 1)], &properties), [1, 1]);
    let messages = [reading("a", 1), reading("b", 1), reading("a", 72), reading("b", 72), reading("c", 1)];
    broker.publish(&messages);
    subscriber.expect(&messages[2..]);
    subscriber.subscribe("a", 1);
    broker.publish(&messages[..2]);
    subscriber.expect(&messages[..1]);
}

#[test]
fn an_expression_reads_user_properties_and_sifts_retained_messages_too() {
    let (_daemon, broker) = start("");
    let kept = |topic, site| reading(topic, 1).retained().with([Property::user("site", site)]);
    broker.publish(&[kept("a", "7"), kept("b", "8")]);
    broker.subscriber("$where/properties.site == '8'/+", 1).expect(&[kept("b", "8")]);
    let mut subscriber = broker.client();
    subscriber.subscribe_with("+", 1, &condition("properties.site == '7'"));
    subscriber.expect(&[kept("a", "7")]);
}

#[test]
fn only_the_subscriptions_whose_expressions_hold_give_a_message_its_qos_and_identifiers() {
    use Property::SubscriptionId;
    let (_daemon, broker) = start("");
    let mut subscriber = broker.client();
    subscriber.subscribe_with("a", 0, &[SubscriptionId(1)]);
    subscriber.subscribe_with("$where/data.temp > 70/a", 1, &[SubscriptionId(2)]);
    broker.publish(&[reading("a", 1), reading("a", 71)]);
    let cold = reading("a", 1).at(0).with([SubscriptionId(1)]);
    subscriber.expect(&[cold, reading("a", 71).with([SubscriptionId(1), SubscriptionId(2)])]);
}

#[test]
fn a_lasting_session_keeps_its_expressions() {
    let (_daemon, broker) = start("");
    let mut subscriber = broker.begin(&Connect::lasting("s"));
    subscriber.subscribe("$where/data.temp > 70/a", 1);
    subscriber.subscribe_with("b", 1, &condition("data.temp < 10"));
    subscriber.disconnect();
    let messages = [reading("a", 1), reading("b", 71), reading("a", 71), reading("b", 1)];
    broker.publish(&messages);
    broker.resume(&Connect::lasting("s")).expect(&messages[2..]);
}

#[test]
fn a_rule_is_subscribed_to_by_its_name() {
    let (_daemon, broker) = start(RULES);
    for broker in [broker.speaking(V3), broker] {
        let [mut named, mut matches] = ["$rule/hot", "$rule/twice"].map(|filter| broker.subscriber(filter, 1));
        let messages = [reading("twice", 1), reading("a", 71), reading("b", 72)];
        broker.publish(&messages);
        named.expect(&messages[1..]);
        let found = matches.next();
        assert_eq!((&*found.topic, pick(&parse(found.text()), "rule count")), ("twice", json!(["twice", 2])));
        matches.expect(&[]);
    }
}

#[test]
fn the_prefixes_combine() {
    let (_daemon, broker) = start(RULES);
    let members = [(); 2].map(|()| broker.subscriber("$share/g/$where/data.temp < 80/$rule/hot", 1));
    broker.publish(&[1, 71, 99, 72, 73, 74].map(|temp| reading(&format!("{temp}"), temp)));
    let shares = members.map(|mut member| member.drain());
    assert!(shares.iter().all(|share| !share.is_empty()), "{shares:?}");
    assert_eq!(topics(&by_topic(shares.concat())), ["71", "72", "73", "74"]);
}

#[test]
fn a_bad_expression_or_an_unknown_rule_is_refused_and_the_other_filters_are_granted() {
    let (_daemon, broker) = start(RULES);
    for broker in [broker.speaking(V3), broker] {
        let mut subscriber = broker.client();
        for bad in ["$where/data.temp >/a", "$where/true", "$where//a", "$where/x == '%ff'/a", "$rule/cold", "$rule/"] {
            let codes = subscriber.request(&[(bad, 1), ("b", 1)], &[]);
            assert!(
                matches!(codes[..], [0x80..=0xff, 1]) && (broker.version == V5 || codes[0] == 0x80),
                "{bad}: {codes:?}"
            );
        }
        broker.publish(&[reading("a", 71), reading("b", 1)]);
        subscriber.expect(&[reading("b", 1)]);
    }
    let mut subscriber = broker.client();
    assert!(subscriber.request(&[("a", 1)], &condition("data.temp >"))[0] >= 0x80);
    assert!(property::find!(subscriber.properties, ReasonString).is_some_and(|reason| !reason.is_empty()));
}

#[test]
fn a_refusal_keeps_to_what_the_client_can_take() {
    let (_daemon, broker) = start("");
    for wish in [Property::RequestProblemInformation(0), Property::MaximumPacketSize(40)] {
        let mut subscriber = broker.begin(&Connect::clean("s").with(wish.clone()));
        assert!(subscriber.request(&[("$where/data.temp > > 70 and more/a", 1)], &[])[0] >= 0x80);
        match wish {
            Property::MaximumPacketSize(_) => assert!(subscriber.largest <= 40, "{:?}", subscriber.properties),
            _ => assert_eq!(subscriber.properties, []),
        }
    }
}

#[test]
fn nobody_can_publish_under_the_special_prefixes() {
    let (daemon, broker) = start(RULES);
    let (mut consumer, mut publisher) = (daemon.consumer("tcp", "true"), broker.client());
    for topic in ["$SYS/a", "$share/g/a", "$where/true/a", "$rule/hot"] {
        for qos in [1, 2] {
            assert!(publisher.offer(&reading(topic, 71).at(qos)) >= 0x80, "{topic}");
        }
    }
    publisher.publish(&reading("$rules", 1));
    assert_eq!(column(&consumer.drain(), "event/type"), json!(["$rules"]));
}
