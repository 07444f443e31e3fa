//! Books tables without a break, while replicas, keys and Redis are replaced.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::guests::{Guests, wait_for_bookings};
use super::lossy::LossyProxy;
use super::nginx::ready;
use super::replicas::Replicas;
use super::tally::Promise::{AtMostOnce, ExactlyOnce, Unnoticed};
use super::{Rig, secret, wait_until};
use crate::interop::{LEGACY, MODERN};
use crate::process::read;

const OUTAGE: Duration = Duration::from_secs(2);

pub(super) fn check(rig: &mut Rig) -> Result<()> {
    control(rig)?;
    let mut replicas = Replicas::start(rig, "fleet-rig", &["replica"], Some(rig.redis.url()))?;
    let proxy = LossyProxy::start(&rig.nginx.address)?;
    let mut guests = Guests::start(rig, &proxy.url(), &[MODERN, LEGACY])?;
    let _probing = rig.nginx.probe();

    guests.phase("drop replies", ExactlyOnce, || {
        let dropped = proxy.drop_replies_during(|| wait_for_bookings(300))?;
        println!("{dropped} replies were dropped.");
        ensure!(dropped > 0, "no reply was dropped");
        Ok(())
    })?;
    guests.phase("FAILOVER, and back", ExactlyOnce, || {
        rig.redis.fail_over_and_back(&rig.standby, || wait_for_bookings(50))
    })?;
    guests.phase("restart each replica", Unnoticed, || replicas.restart_in_turn(rig))?;
    guests.phase("kill one replica", AtMostOnce, || {
        let start_task = |index: usize| {
            let url = format!("http://{}/mcp", rig.addresses[index]);
            anyhow::Ok(read(rig.part("start-task").arg(url))?.trim().to_owned())
        };
        let (kept, lost) = (start_task(1)?, start_task(0)?);
        replicas.kill(0);
        read(rig.part("check-tasks").args([rig.nginx.url(), lost, kept]))?;
        replicas.revive(rig, 0)
    })?;
    guests.phase("rotate the key", Unnoticed, || {
        let (old, new) = (replicas.keys.clone(), secret()?);
        [format!("{old},{new}"), format!("{new},{old}"), new].into_iter().try_for_each(|keys| {
            replicas.keys = keys;
            replicas.restart_in_turn(rig)
        })
    })?;
    guests.phase("restart Redis, empty", AtMostOnce, || restart_redis(rig))?;
    // From before the phase's first bookings, so Redis comes back with their flows unspent.
    rig.redis.snapshot()?;
    guests.phase("restart Redis, stale", AtMostOnce, || restart_redis(rig))?;

    println!("The killed replica's task failed, and another's went on.");
    guests.tally()?.judge()
}

/// Keys alone do not stop a second replica from running a resent round. If the same count does not
/// show that, its zero below would mean nothing.
fn control(rig: &Rig) -> Result<()> {
    println!("As a control, with keys but no Redis:");
    let _replicas = Replicas::start(rig, "fleet-rig", &["careless-replica"], None)?;
    let mut guests = Guests::start(rig, &rig.nginx.url(), &[MODERN])?;
    guests.phase("control", AtMostOnce, || wait_for_bookings(30))?;
    let tally = guests.tally()?;
    ensure!(tally.twice > 0 && tally.judge().is_err(), "the control booked nothing twice");
    Ok(())
}

fn restart_redis(rig: &mut Rig) -> Result<()> {
    let all_say = |addresses: &[String], state: &str| {
        let body = format!(r#"{{"ready":true,"backend":"{state}"}}"#);
        wait_until(&format!("each replica says {body}"), || {
            addresses.iter().all(|address| ready(address).is_ok_and(|text| text.ends_with(&body)))
        })
    };
    rig.redis.kill();
    all_say(&rig.addresses, "down")?;
    std::thread::sleep(OUTAGE);
    rig.redis.revive()?;
    all_say(&rig.addresses, "up")
}
