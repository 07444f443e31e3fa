//! Some servers take a request with 202, and send its answer on the session's GET stream.

use std::collections::HashMap;
use std::sync::Mutex;

use compere_transport::__private::lock;
use compere_transport::tolerance::Quirk;
use compere_types::RequestId;
use compere_types::jsonrpc::Response;
use tokio::sync::oneshot;

/// The calls in flight, while there is a GET stream.
#[derive(Default)]
pub(crate) struct MisplacedAnswers(Mutex<Option<HashMap<RequestId, oneshot::Sender<Response>>>>);

impl MisplacedAnswers {
    pub(crate) fn open(&self) {
        *lock(&self.0) = Some(HashMap::new());
    }

    /// Fails each call that is waiting.
    pub(crate) fn close(&self) {
        *lock(&self.0) = None;
    }

    /// Call this before the request is sent, since its answer may overtake the 202.
    pub(crate) fn expect(&self, id: &RequestId) -> Option<oneshot::Receiver<Response>> {
        let mut calls = lock(&self.0);
        let calls = calls.as_mut()?;
        let (sender, receiver) = oneshot::channel();
        calls.insert(id.clone(), sender);
        Some(receiver)
    }

    pub(crate) fn forget(&self, id: &RequestId) -> Option<oneshot::Sender<Response>> {
        lock(&self.0).as_mut()?.remove(id)
    }

    pub(crate) fn deliver(&self, response: Response) {
        if let Some(call) = response.id.as_ref().and_then(|id| self.forget(id))
            && call.send(response).is_ok()
        {
            Quirk::AnswerMisplaced.report("on the GET stream");
        }
    }
}
