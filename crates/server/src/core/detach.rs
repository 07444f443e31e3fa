//! What a layer needs in order to let a handler outlive its request, as a task does.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use compere_transport::__private::lock;
use compere_transport::BoxFuture;
use compere_types::jsonrpc::{Message, Notification};
use compere_types::{ErrorObject, RawJson};
use futures_util::Stream;

use crate::core::Event;
use crate::core::outbox::Outbox;
use crate::core::{Call, Reply};

/// The other end of a detached call: a stream of its notifications, and its cancellation.
pub struct Detached(Outbox);

/// Runs between the checks and the body.
#[derive(Clone)]
struct Gate(Arc<dyn Fn() -> BoxFuture<'static, Result<(), ErrorObject>> + Send + Sync>);

/// What a layer has answered the call with, before its body started.
#[derive(Clone, Default)]
struct EarlyReply(Arc<Mutex<Option<Reply>>>);

/// Is told how a detached call has ended.
#[derive(Clone)]
struct EndObserver(Arc<dyn Fn(DetachedEnd<'_>) + Send + Sync>);

/// How a call ended after its request had been answered: with this outcome, or with `None` if it was
/// cancelled.
pub type DetachedEnd<'a> = Option<&'a Result<Reply, ErrorObject>>;

impl Call {
    /// Has `observer` told how this call ends, if a layer further in lets it outlive its request, as a
    /// task does. It must be quick.
    pub fn on_detached_end(&mut self, observer: impl Fn(DetachedEnd<'_>) + Send + Sync + 'static) {
        let observers = self.extensions_mut().get_or_insert_default::<Vec<EndObserver>>();
        observers.push(EndObserver(Arc::new(observer)));
    }

    /// Tells those observers. The layer that has let the call outlive its request does this once.
    pub fn report_detached_end(&self, end: DetachedEnd<'_>) {
        for EndObserver(observer) in
            self.extensions().get::<Vec<EndObserver>>().into_iter().flatten()
        {
            observer(end);
        }
    }

    /// Cuts this call loose from its request. What it sends from now on goes to the handle and not
    /// to the client, and only the handle can cancel it.
    pub fn detach(&mut self) -> Detached {
        self.outbox = self.outbox.detached();
        Detached(self.outbox.clone())
    }

    /// Has `gate` run just before the body: after the arguments are checked, the resolver has
    /// finished and the flow is spent. If it fails, the body does not run, and the same round can be
    /// sent again. Of several gates, the outermost layer's runs first.
    pub fn before_body<F>(&mut self, gate: impl Fn() -> F + Send + Sync + 'static)
    where
        F: Future<Output = Result<(), ErrorObject>> + Send + 'static,
    {
        let gates = self.extensions_mut().get_or_insert_default::<Vec<Gate>>();
        gates.push(Gate(Arc::new(move || Box::pin(gate()))));
    }

    /// For a layer that answers while the body goes on, as with a task's id. Give that answer to the
    /// function before your gate opens, and a confirmed round that is sent again gets it too.
    pub fn early_reply(&mut self) -> impl FnOnce(Reply) + Send + use<> {
        let early = EarlyReply::default();
        self.extensions_mut().insert(early.clone());
        move |reply| *lock(&early.0) = Some(reply)
    }

    pub(super) fn take_early_reply(&self) -> Option<Reply> {
        lock(&self.extensions().get::<EarlyReply>()?.0).take()
    }

    /// Who is calling, as sealed state knows them: the principal's id, or what
    /// [`identify`](crate::ServerBuilder::identify) gives. Bind whatever outlives the call to it.
    pub fn identity(&self) -> Option<String> {
        match &self.core().settings.identify {
            Some(identify) => identify(self),
            None => self.principal().map(|principal| principal.id().into()),
        }
    }

    /// The JSON that this call's client would get for `outcome`.
    pub fn encode(&self, outcome: Result<Reply, ErrorObject>) -> Result<RawJson, ErrorObject> {
        self.core().encoder.encode(outcome, self.version())
    }

    pub(super) async fn pass_gates(&self) -> Result<(), ErrorObject> {
        for Gate(gate) in self.extensions().get::<Vec<Gate>>().into_iter().flatten() {
            gate().await?;
        }
        Ok(())
    }
}

impl Detached {
    /// Sets off the handler's [`Cancellation`](crate::Cancellation). Drop its future as well.
    pub fn cancel(&self) {
        self.0.cancel();
    }
}

impl Stream for Detached {
    type Item = Notification;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Notification>> {
        while let Some(event) = ready!(self.0.poll_take(context)) {
            if let Event::Message(Message::Notification(notification)) = event {
                return Poll::Ready(Some(notification));
            }
        }
        Poll::Ready(None)
    }
}

impl fmt::Debug for Detached {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Detached").finish_non_exhaustive()
    }
}
