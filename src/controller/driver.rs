//! The one task that owns the [`Fleet`]. It turns what happens into inputs, and effects into requests.

use std::{pin::pin, sync::Arc, time::Instant};

use futures::{
    FutureExt, StreamExt,
    channel::mpsc::UnboundedSender,
    future::{BoxFuture, OptionFuture},
    stream::{self, BoxStream, FuturesUnordered},
};
use kube::{Client, runtime::watcher::Event};
use tokio::{sync::mpsc::UnboundedReceiver, time::sleep_until};

use super::Operator;
use crate::{
    cluster::{
        self, RequestError,
        nodes::{self, SlimNode},
        rule_cache::{Answer, Snapshot},
        sources::{self, Supervisor},
        watch::Watched,
    },
    fleet::{Effect, Fleet, Input, Refusal, RulesRead, Settings, Wave},
    policy::text::Text,
};

pub enum Message {
    Input(Box<Input>),
    /// This replica has been elected. The names of the rules to reconcile go to `news` from now on.
    Lead {
        alone_since: Instant,
        news: UnboundedSender<Text>,
    },
    /// The names of the nodes to reconcile go here from now on.
    FollowNodes(UnboundedSender<Text>),
    Ask(Box<dyn FnOnce(&Fleet) + Send>),
}

/// What the driver publishes after each input, for other tasks to read or to wait for.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Activity {
    pub is_ready: bool,
    pub leads: bool,
    pub has_nodes_in_line: bool,
    pub has_stopped: bool,
}

pub struct Driver {
    operator: Arc<Operator>,
    fleet: Fleet,
    messages: UnboundedReceiver<Message>,
    watch_client: Client,
    node_events: BoxStream<'static, Watched<SlimNode>>,
    /// The inputs of a catch-up, while there is one.
    catch_up: Option<BoxStream<'static, Input>>,
    sources: Supervisor,
    /// The requests about single nodes that are on their way.
    requests: FuturesUnordered<BoxFuture<'static, Input>>,
    news: Option<UnboundedSender<Text>>,
    node_news: Option<UnboundedSender<Text>>,
}

impl Driver {
    pub(super) fn new(operator: Arc<Operator>, messages: UnboundedReceiver<Message>, watch_client: Client) -> Self {
        let settings = Settings {
            workers: operator.settings.node_workers.into(),
            wave: Wave::default(),
            announces_nodes: operator.settings.evaluations_client.is_some(),
        };
        Self {
            fleet: Fleet::new(settings, fastrand::u64(..), cluster::now()),
            messages,
            node_events: nodes::watch_all(&watch_client).boxed(),
            catch_up: None,
            sources: Supervisor::new(operator.client.clone(), watch_client.clone()),
            requests: FuturesUnordered::new(),
            news: None,
            node_news: None,
            watch_client,
            operator,
        }
    }

    /// Returns only if a watch has ended, which it never should.
    pub async fn run(mut self) {
        let (operator, watch_client) = (self.operator.clone(), self.watch_client.clone());
        tokio::select! {
            () = operator.rules.watch(&watch_client, operator.health.watchdog("rule watch")) => {}
            () = self.feed_fleet(&operator) => {}
        }
    }

    async fn feed_fleet(&mut self, operator: &Operator) {
        let (watchdog, mut rule_reads) =
            (operator.health.watchdog("node watch"), pin!(operator.rules.reads(&operator.client)));
        loop {
            let deadline = self.fleet.next_deadline();
            tokio::select! {
                Some(message) = self.messages.recv() => self.receive(message),
                Some(answer) = self.requests.next() => self.handle(answer),
                watched = self.node_events.next() => {
                    let Some(watched) = watched else { return };
                    watchdog.reset();
                    self.handle(node_input(watched));
                }
                Some(input) = OptionFuture::from(self.catch_up.as_mut().map(StreamExt::next)) => match input {
                    Some(input) => self.handle(input),
                    None => self.catch_up = None,
                },
                Some(read) = rule_reads.next() => match read {
                    Ok(Answer::Probe { began }) => self.handle(Input::Probed { began }),
                    Ok(Answer::Rules(snapshot)) => {
                        operator.recorder.metrics.keep_only(&snapshot.rules);
                        self.handle(rules_input(&snapshot));
                    }
                    Err(error) => self.handle(Input::RuleReadFailed { was_refused: error.cause.code().is_some() }),
                },
                Some(update) = self.sources.next() => self.handle(Input::SourceChanged(update)),
                () = sleep_until(deadline.unwrap_or_else(Instant::now).into()), if deadline.is_some() => {
                    self.handle(Input::TimePassed);
                }
            }
        }
    }

    fn receive(&mut self, message: Message) {
        match message {
            Message::Input(input) => self.handle(*input),
            Message::Lead { alone_since, news } => {
                self.news = Some(news);
                self.handle(Input::Elected { alone_since });
            }
            Message::FollowNodes(news) => self.node_news = Some(news),
            Message::Ask(question) => {
                self.handle(Input::TimePassed);
                question(&self.fleet);
            }
        }
    }

    fn handle(&mut self, input: Input) {
        for effect in self.fleet.handle(input, cluster::now()) {
            self.carry_out(effect);
        }
        let activity = Activity {
            is_ready: self.fleet.is_ready(),
            leads: self.fleet.overview().is_some(),
            has_nodes_in_line: self.fleet.has_nodes_in_line(),
            has_stopped: self.fleet.has_stopped(),
        };
        self.operator.activity.send_if_modified(|published| std::mem::replace(published, activity) != activity);
    }

    fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::PatchNode { node, changes } => self.request(async move |client| {
                let result = nodes::patch(&client, &node, &changes).await.map_err(refusal);
                Input::Patched { name: node.name, result }
            }),
            Effect::ReadSources { name, sources } => self.request(async move |client| {
                let mut states = Vec::new();
                for source in sources {
                    let state = sources::read(&client, &source, Some(&name)).await;
                    states.push((source, state));
                }
                Input::SourcesRead { name, states }
            }),
            Effect::GetNode(name) => self.request(async move |client| {
                let result = nodes::get(&client, &name).await.map_err(refusal);
                Input::Fetched { name, result }
            }),
            Effect::CheckNode(name) => self.request(async move |client| {
                let node = nodes::get(&client, &name).await.inspect_err(|error| tracing::debug!("{error}"));
                Input::Checked { name, node: node.ok().flatten() }
            }),
            Effect::AbandonRequests => self.requests.clear(),
            Effect::CatchUp => {
                let pages =
                    nodes::list_again(&self.watch_client).ready_chunks(nodes::PAGE as usize).map(Input::CatchUpListed);
                self.catch_up = Some(pages.chain(stream::iter([Input::CatchUpEnded])).boxed());
            }
            Effect::AbandonCatchUp => self.catch_up = None,
            Effect::WatchAfresh => self.node_events = nodes::watch_all(&self.watch_client).boxed(),
            Effect::ReadRules { after } => self.operator.rules.request(after),
            Effect::Probe => self.operator.rules.request_probe(),
            Effect::ReadStatuses { after } => self.operator.rules.request_statuses(after),
            Effect::FollowSources(needed) => self.sources.follow_only(needed),
            Effect::ReconcileRule(name) => {
                // Nobody listens unless a rule has checks.
                drop(self.operator.news.send(name.clone()));
                // The rule `Controller` goes when the Lease does, a moment before the fleet is told.
                self.news.take_if(|news| news.unbounded_send(name).is_err());
            }
            Effect::ReconcileNodes(names) => {
                self.node_news.take_if(|news| names.into_iter().any(|name| news.unbounded_send(name).is_err()));
            }
            Effect::ReconcileAllNodes => self.operator.news_of_all_nodes.notify_one(),
            Effect::TellOfContest { node, change } => {
                let operator = self.operator.clone();
                self.request(async move |client| {
                    let rival = nodes::manager_of_taints(&client, &node.name).await.unwrap_or_else(|error| {
                        tracing::warn!(node = &*node.name, "cannot find out who contests a taint: {error}");
                        None
                    });
                    let rules = operator.rules.current().map(|snapshot| snapshot.rules.clone()).unwrap_or_default();
                    operator.recorder.contested(&node, &change, rival, &rules);
                    Input::TimePassed
                });
            }
            Effect::Tell(notice) => self.operator.recorder.record(notice, &self.fleet),
        }
    }

    fn request<F: Future<Output = Input> + Send + 'static>(&mut self, request: impl FnOnce(Client) -> F) {
        self.requests.push(request(self.operator.client.clone()).boxed());
    }
}

fn node_input(watched: Watched<SlimNode>) -> Input {
    match watched {
        Watched::Event(Event::Init) => Input::ListBegan,
        Watched::Event(Event::InitApply(slim)) => Input::NodeListed(slim.node),
        Watched::Event(Event::InitDone) => Input::ListEnded,
        Watched::Event(Event::Apply(slim)) => Input::NodeSeen(slim.node),
        Watched::Event(Event::Delete(slim)) => Input::NodeGone(slim.node),
        Watched::Opened => Input::WatchOpened,
        // `nodes::watch_all` has logged the cause.
        Watched::Interrupted(_) => Input::WatchBroke,
    }
}

fn rules_input(snapshot: &Snapshot) -> Input {
    let Snapshot { as_of, statuses_as_of, .. } = *snapshot;
    Input::RulesRead(RulesRead { rules: snapshot.rules.clone(), as_of, statuses_as_of })
}

fn refusal(error: cluster::Error) -> Refusal {
    // The fleet reports a failure only once it stands, and a conflict that is put right at once never does.
    tracing::debug!("{error}");
    Refusal::from(&error.cause)
}
