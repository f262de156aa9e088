//! Listing, describing, resetting and deleting groups.

use crate::support::*;
use skidway::{Error, ResetTo};

#[test]
fn groups_are_listed_while_they_have_members_or_offsets() {
    let shop = Shop::stocked(1, 1);
    let (mut billing, audit) = (shop.join(), shop.consumer("audit", &[&shop.orders], config()).unwrap());
    poll(&mut billing);
    billing.commit().unwrap();
    assert_eq!(shop.groups().unwrap(), ["audit", GROUP]);
    drop((billing, audit));
    assert_eq!(shop.groups().unwrap(), [GROUP]);
    assert_fails!(shop.describe_group("audit"), Error::UnknownGroup { .. });
}

#[test]
fn a_description_gives_members_owners_offsets_and_lag() {
    let shop = Shop::stocked(2, 5);
    let [mut ann, mut bob] = ["ann", "bob"].map(|name| shop.join_with(config().name(name).max_records(2)));
    poll(&mut ann);
    ann.commit().unwrap();
    poll(&mut bob);
    let group = shop.describe_group(GROUP).unwrap();
    let members: Vec<_> = group.members.iter().map(|member| (&*member.name, indexes(&member.partitions))).collect();
    assert_eq!(members, [("ann", vec![0]), ("bob", vec![1])]);
    let rows = group.partitions.iter().map(|row| (row.owner.as_deref(), row.committed, row.offsets.end, row.lag));
    assert_eq!(Vec::from_iter(rows), [(Some("ann"), Some(2), 5, 3), (Some("bob"), None, 5, 5)]);
}

#[test]
fn records_behind_an_open_transaction_are_held_back_rather_than_lag() {
    let shop = Shop::stocked(1, 1);
    let (mut consumer, mut transaction) = (shop.join(), shop.begin().unwrap());
    transaction.append(&shop.orders, record(0)).unwrap();
    fill(&shop.orders, 0, 2);
    let backlog = || shop.describe_group(GROUP).map(|group| group.partitions[0].clone()).unwrap();
    assert_eq!((backlog().lag, backlog().held_back, backlog().held_by), (1, 3, Some(transaction.id())));
    poll(&mut consumer);
    consumer.commit().unwrap();
    assert_eq!((backlog().lag, backlog().held_back), (0, 3));
    transaction.commit().unwrap();
    assert_eq!((backlog().lag, backlog().held_back, backlog().held_by), (4, 0, None));
}

#[test]
fn a_reset_does_what_its_preview_showed_and_stays_within_the_partition() {
    let mut shop = Shop::new(1);
    shop.orders.append_all((0..10).map(|offset| record(0).timestamp(offset * 10))).unwrap();
    let mut from = None;
    for (reset, to) in [
        (ResetTo::Shift(2), 2),
        (ResetTo::Latest, 10),
        (ResetTo::Shift(-3), 7),
        (ResetTo::Earliest, 0),
        (ResetTo::Offset(99), 10),
        (ResetTo::Shift(i64::MIN), 0),
        (ResetTo::Timestamp(1000), 10),
        (ResetTo::Timestamp(35), 4),
        (ResetTo::Offset(6), 6),
    ] {
        let preview = shop.preview_reset(GROUP, &shop.orders, None, reset).unwrap();
        assert_eq!((preview[0].from, preview[0].to, shop.offset(0)), (from, to, from), "{reset:?}");
        assert_eq!(shop.reset_group(GROUP, &shop.orders, None, reset).unwrap(), preview);
        shop.cut_power();
        from = Some(to);
    }
    assert_eq!(poll_offsets(&mut shop.join()), [6, 7, 8, 9]);
}

#[test]
fn a_reset_covers_one_partition_or_all() {
    let shop = Shop::stocked(2, 3);
    shop.reset_group(GROUP, &shop.orders, None, ResetTo::Latest).unwrap();
    shop.reset_group(GROUP, &shop.orders, Some(1), ResetTo::Shift(-1)).unwrap();
    assert_eq!((shop.offset(0), shop.offset(1)), (Some(3), Some(2)));
    assert_fails!(shop.reset_group(GROUP, &shop.orders, Some(2), ResetTo::Latest), Error::UnknownPartition { .. });
}

#[test]
fn a_group_with_members_can_be_previewed_but_not_reset_or_deleted() {
    let shop = Shop::stocked(1, 3);
    let _member = shop.join();
    assert_eq!(shop.preview_reset(GROUP, &shop.orders, None, ResetTo::Latest).unwrap()[0].to, 3);
    assert_fails!(shop.reset_group(GROUP, &shop.orders, None, ResetTo::Latest), Error::GroupHasMembers { .. });
    assert_fails!(shop.delete_group(GROUP), Error::GroupHasMembers { .. });
    assert_eq!(shop.offset(0), None);
}

#[test]
fn a_deleted_group_stays_deleted_and_others_are_untouched() {
    let mut shop = Shop::stocked(1, 3);
    for group in [GROUP, "audit"] {
        shop.reset_group(group, &shop.orders, None, ResetTo::Latest).unwrap();
    }
    shop.checkpoint().unwrap();
    shop.delete_group(GROUP).unwrap();
    shop.check_everywhere(|shop| {
        assert_eq!(shop.groups().unwrap(), ["audit"]);
        assert_fails!(shop.delete_group(GROUP), Error::UnknownGroup { .. });
        assert_eq!(poll_offsets(&mut shop.join()), [0, 1, 2]);
    });
}
