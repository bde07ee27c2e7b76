//! The argument that every client command shares: where the broker is.

use lake_client::Client;

#[derive(clap::Args)]
pub struct BrokerArgs {
    /// The broker, as host:port or tcp://host:port; or several, with commas between
    /// [default: ADVERTISED_LISTENER_URL, else LISTENER_URL, else localhost:9092]
    #[arg(long, short, env = "BROKER", global = true, value_name = "ADDRESS")]
    #[arg(alias = "bootstrap-server", display_order = 100)]
    broker: Option<String>,
}

impl BrokerArgs {
    pub async fn connect(&self) -> lake_client::Result<Client> {
        super::terminal::show_warnings();
        let [advertised, listener] =
            ["ADVERTISED_LISTENER_URL", "LISTENER_URL"].map(|name| std::env::var(name).ok());
        let mut given = [&self.broker, &advertised, &listener].into_iter().flatten();
        let address = given.find(|address| !address.is_empty());
        Client::connect(address.map_or("localhost:9092", String::as_str)).await
    }
}
