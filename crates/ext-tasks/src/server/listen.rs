//! `notifications/tasks`, added to a listen stream that names tasks.

use compere_server::{Call, Next, Reply};
use compere_types::jsonrpc::Notification;
use compere_types::{ErrorCode, ErrorObject, ListenParams, RawJson, meta};
use futures_util::future::try_join_all;
use serde::Deserialize;
use tokio::sync::Mutex;

use super::Engine;
use crate::wire::TASK_IDS;
use crate::{ID, TaskChanged};

pub(super) async fn listen(call: Call, next: Next) -> Result<Reply, ErrorObject> {
    let params = call.params().decode::<ListenParams>().ok();
    let named = params.and_then(|mut params| params.notifications.extra.remove(TASK_IDS));
    let Some(named) = named.filter(|named| !named.is_null()) else { return next.run(call).await };
    call.require_extension(ID)?;
    let engine = Engine::of(&call)?;
    let named = Vec::deserialize(named).map_err(|error| ErrorObject::undecodable_params(&error))?;
    let ids = accept(&engine, &call, named).await?;

    let mut reply = next.run(call.clone()).await?;
    if let Reply::Subscription(subscription) = &mut reply {
        subscription.filter.extra.insert(TASK_IDS.into(), ids.clone().into());
        subscription.run_beside(async move {
            let turn = Mutex::new(());
            try_join_all(ids.iter().map(|id| report(&engine, &call, id, &turn))).await.map(drop)
        });
    }
    Ok(reply)
}

/// Those of `named` that are the caller's.
async fn accept(
    engine: &Engine,
    call: &Call,
    named: Vec<String>,
) -> Result<Vec<String>, ErrorObject> {
    let limit = engine.settings.max_listened;
    if named.len() > limit {
        return Err(ErrorObject::invalid_params(format!(
            "Too many tasks on one stream: the limit is {limit}. Open another, or raise \
             `max_listened`."
        )));
    }
    let mut accepted = Vec::new();
    for id in named {
        if !accepted.contains(&id)
            && unless_gone(engine.edit_for(call, &id, |_| {}).await)?.is_some()
        {
            accepted.push(id);
        }
    }
    Ok(accepted)
}

/// Sends the task as it is now, so that nothing since its start is missed, and then each change.
async fn report(
    engine: &Engine,
    stream: &Call,
    id: &str,
    turn: &Mutex<()>,
) -> Result<(), ErrorObject> {
    let mut told = None;
    loop {
        // One at a time, so that a client which does not read holds up one result and not all.
        let turn = turn.lock().await;
        let Some(record) = unless_gone(engine.edit_for(stream, id, |_| {}).await)? else {
            return Ok(());
        };
        if told.as_ref() != Some(&record.task) {
            let mut notification = Notification::of::<TaskChanged>(&record.task);
            notification.params.meta.insert(meta::SUBSCRIPTION_ID, RawJson::from(stream.id()));
            stream.deliver(notification).await;
        }
        if record.task.status.is_terminal() {
            return Ok(());
        }
        drop(turn);
        told = Some(record.task);
        engine.changed(id, record.revision).await;
    }
}

fn unless_gone<T>(found: Result<T, ErrorObject>) -> Result<Option<T>, ErrorObject> {
    match found {
        Err(error) if error.code == ErrorCode::INVALID_PARAMS => Ok(None),
        found => found.map(Some),
    }
}
