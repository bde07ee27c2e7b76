//! What made-up events are made of.

pub(super) struct Product {
    pub(super) id: &'static str,
    pub(super) name: &'static str,
    pub(super) category: &'static str,
    pub(super) cents: u32,
}

const fn product(
    id: &'static str,
    name: &'static str,
    category: &'static str,
    cents: u32,
) -> Product {
    Product {
        id,
        name,
        category,
        cents,
    }
}

pub(super) const PRODUCTS: [Product; 8] = [
    product("PROD-001", "Bluetooth Speaker", "Electronics", 4_495),
    product("PROD-002", "Power Bank", "Electronics", 2_750),
    product("PROD-003", "Monitor Arm", "Office", 6_490),
    product("PROD-004", "Studio Headphones", "Electronics", 11_900),
    product("PROD-005", "Fountain Pen", "Office", 1_825),
    product("PROD-006", "Cast Iron Skillet", "Home", 3_299),
    product("PROD-007", "Linen Tea Towels", "Home", 1_449),
    product("PROD-008", "Portable SSD", "Electronics", 7_999),
];

pub(super) const FIRST_NAMES: &[&str] = &[
    "Aaliyah", "Amir", "Beatriz", "Caleb", "Chloé", "Daniel", "Deepa", "Elena", "Emeka", "Fatima",
    "Grace", "Hana", "Hugo", "Ingrid", "Isaac", "Jamal", "José", "Kenji", "Laura", "Leo", "Maya",
    "Mei", "Nadia", "Noah", "Olivia", "Omar", "Priya", "Rosa", "Samuel", "Tariq", "Wei", "Zoë",
];

pub(super) const LAST_NAMES: &[&str] = &[
    "Adams", "Ali", "Bauer", "Campbell", "Chen", "Costa", "Dubois", "Evans", "Fischer", "García",
    "Haddad", "Ito", "Jensen", "Kim", "Kowalski", "Larsen", "Mensah", "Murphy", "Nguyen", "Novak",
    "O'Brien", "Okafor", "Patel", "Reyes", "Rossi", "Sato", "Silva", "Singh", "Turner", "Walsh",
];

pub(super) const STREETS: &[&str] = &[
    "Alder", "Beacon", "Birch", "Canal", "Cedar", "Chapel", "Foundry", "Garden", "Harbor", "Heron",
    "Juniper", "Lantern", "Market", "Meadow", "Mill", "Orchard", "Quarry", "Ridge", "Station",
    "Summit", "Tanner", "Valley", "Walnut", "Willow",
];

pub(super) const STREET_KINDS: &[&str] =
    &["Avenue", "Court", "Drive", "Lane", "Road", "Street", "Way"];

pub(super) const TOWNS: &[&str] = &[
    "Ashford",
    "Brookfield",
    "Clayton",
    "Dover",
    "Easton",
    "Fairview",
    "Glendale",
    "Hampton",
    "Kingsport",
    "Lakewood",
    "Milton",
    "Newbury",
    "Oakdale",
    "Riverton",
    "Stanton",
    "Westfield",
];

pub(super) const STATES: &[&str] = &[
    "AZ", "CA", "CO", "FL", "GA", "IL", "MA", "MI", "NC", "NY", "OH", "OR", "PA", "TX", "VA", "WA",
];

/// A kind of click and its page, repeated to make it likelier. Those with no page show a product.
pub(super) const CLICKS: &[(&str, Option<&str>)] = &[
    ("page_view", Some("/")),
    ("page_view", Some("/deals")),
    ("search", Some("/search")),
    ("product_view", None),
    ("product_view", None),
    ("product_view", None),
    ("add_to_cart", None),
    ("checkout", Some("/checkout")),
];

pub(super) const DEVICES: &[&str] = &["desktop", "mobile", "mobile", "tablet"];

pub(super) const DISHES: &[&str] = &[
    "Bibimbap",
    "Falafel Wrap",
    "Green Curry",
    "Jollof Rice",
    "Lasagne",
    "Pho",
    "Poke Bowl",
    "Thali",
];

/// What a delivery goes through, in order.
pub(super) const STATUSES: [&str; 4] = ["placed", "preparing", "out_for_delivery", "delivered"];
