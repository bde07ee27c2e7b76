//! Makes up events. A seed fixes everything in them but the time.

use chrono::{DateTime, SecondsFormat, Utc};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde::Serialize;

use super::catalogue::*;
use crate::json::text;

/// How many deliveries are under way at once.
const OPEN_DELIVERIES: usize = 3;

/// A kind of event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// Orders of eleven fields, keyed by customer.
    Orders,
    /// Page views and the like, keyed by user.
    Clickstream,
    /// The steps of food deliveries, keyed by order.
    OrderEvents,
}

impl Stream {
    /// The topic that these events usually go to.
    pub fn topic(self) -> &'static str {
        match self {
            Self::Orders => "orders",
            Self::Clickstream => "clickstream",
            Self::OrderEvents => "order-events",
        }
    }
}

/// An endless source of one kind of event.
///
/// ```
/// use lake_client::retail::{Generator, Stream};
///
/// let mut orders = Generator::new(Stream::Orders, Some(7));
/// let (key, json) = orders.next(chrono::Utc::now());
/// let order: serde_json::Value = serde_json::from_slice(json).unwrap();
/// assert_eq!(order["customer_id"], key);
/// ```
#[derive(Debug)]
pub struct Generator {
    stream: Stream,
    random: Xoshiro256PlusPlus,
    deliveries: [Option<Delivery>; OPEN_DELIVERIES],
    deliveries_placed: u64,
    key: String,
    value: Vec<u8>,
}

#[derive(Serialize)]
struct Order<'a> {
    order_id: uuid::Uuid,
    customer_id: &'a str,
    customer_name: &'a str,
    product_id: &'a str,
    product_name: &'a str,
    category: &'a str,
    quantity: u32,
    unit_price: f64,
    total_amount: f64,
    order_timestamp: &'a str,
    shipping_address: &'a str,
}

#[derive(Serialize)]
struct Click<'a> {
    event_id: uuid::Uuid,
    user_id: &'a str,
    event_type: &'a str,
    page: &'a str,
    product_id: Option<&'a str>,
    device: &'a str,
    event_timestamp: &'a str,
}

#[derive(Serialize)]
struct DeliveryEvent<'a> {
    order_id: &'a str,
    customer: &'a str,
    item: &'a str,
    status: &'a str,
    timestamp: &'a str,
}

#[derive(Clone, Copy, Debug)]
struct Delivery {
    number: u64,
    customer: &'static str,
    item: &'static str,
    step: usize,
}

impl Generator {
    /// A generator. Without a seed it picks one.
    pub fn new(stream: Stream, seed: Option<u64>) -> Self {
        Self {
            stream,
            random: Xoshiro256PlusPlus::seed_from_u64(seed.unwrap_or_else(rand::random)),
            deliveries: [None; OPEN_DELIVERIES],
            deliveries_placed: 0,
            key: String::new(),
            value: Vec::new(),
        }
    }

    /// The key and the JSON of the next event, which happens at `time`.
    pub fn next(&mut self, time: DateTime<Utc>) -> (&str, &[u8]) {
        self.value.clear();
        let precise = || time.to_rfc3339_opts(SecondsFormat::Micros, false);
        match self.stream {
            Stream::Orders => self.order(&precise()),
            Stream::Clickstream => self.click(&precise()),
            Stream::OrderEvents => self.delivery(&time.to_rfc3339_opts(SecondsFormat::Secs, true)),
        }
        (&self.key, &self.value)
    }

    fn order(&mut self, time: &str) {
        let product = self.pick(&PRODUCTS);
        let quantity = self.random.random_range(1..=5);
        self.key = format!("CUST-{}", self.random.random_range(1000..=9999));
        let address = format!(
            "{} {} {}, {}, {} {:05}",
            self.random.random_range(1..10_000),
            self.pick(STREETS),
            self.pick(STREET_KINDS),
            self.pick(TOWNS),
            self.pick(STATES),
            self.random.random_range(1000..100_000),
        );
        let order = Order {
            order_id: self.uuid(),
            customer_name: &[*self.pick(FIRST_NAMES), *self.pick(LAST_NAMES)].join(" "),
            customer_id: &self.key,
            product_id: product.id,
            product_name: product.name,
            category: product.category,
            quantity,
            unit_price: f64::from(product.cents) / 100.0,
            total_amount: f64::from(product.cents * quantity) / 100.0,
            order_timestamp: time,
            shipping_address: &address,
        };
        text::write(&mut self.value, &order);
    }

    fn click(&mut self, time: &str) {
        let &(event_type, page) = self.pick(CLICKS);
        let product_id = self.pick(&PRODUCTS).id;
        self.key = format!("USER-{}", self.random.random_range(100..=999));
        let click = Click {
            event_id: self.uuid(),
            device: self.pick::<&str>(DEVICES),
            user_id: &self.key,
            event_type,
            page: &page.map_or_else(|| format!("/products/{product_id}"), str::to_owned),
            product_id: page.is_none().then_some(product_id),
            event_timestamp: time,
        };
        text::write(&mut self.value, &click);
    }

    /// Moves one of the open deliveries a step on.
    fn delivery(&mut self, time: &str) {
        let slot = self.random.random_range(0..OPEN_DELIVERIES);
        let delivery = self.deliveries[slot].unwrap_or_else(|| {
            self.deliveries_placed += 1;
            Delivery {
                number: self.deliveries_placed,
                customer: self.pick::<&str>(FIRST_NAMES),
                item: self.pick::<&str>(DISHES),
                step: 0,
            }
        });
        let step = delivery.step + 1;
        self.deliveries[slot] = (step < STATUSES.len()).then_some(Delivery { step, ..delivery });
        self.key = format!("ORD-{:04}", delivery.number);
        let event = DeliveryEvent {
            order_id: &self.key,
            customer: delivery.customer,
            item: delivery.item,
            status: STATUSES[delivery.step],
            timestamp: time,
        };
        text::write(&mut self.value, &event);
    }

    fn pick<T>(&mut self, choices: &'static [T]) -> &'static T {
        &choices[self.random.random_range(0..choices.len())]
    }

    fn uuid(&mut self) -> uuid::Uuid {
        uuid::Builder::from_random_bytes(self.random.random()).into_uuid()
    }
}
