//! What needs no broker, and what the other commands say when there is none.

use serde_json::json;
use tokio::net::TcpSocket;

use super::shell::{Running, Shell};
use super::{ORDERS, assert_says, json_lines, pluck};
use crate::support::Cluster;

/// A port that is taken, so that nothing else gets it, and refuses connections.
fn deaf_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}

/// A shell in which a command that looks for a broker fails.
fn shell() -> Shell {
    Shell::on(&Cluster::at("none://"))
}

#[test]
fn each_command_names_the_address_at_which_no_broker_listens() {
    let (_socket, address) = deaf_port();
    let shell = Shell::on(&Cluster::at(&address));
    for command in [
        "cat produce t",
        "cat consume t --follow",
        "topic create t",
        "topic list",
        "topic describe t",
        "topic alter t --partitions 2",
        "topic delete t",
        "group list",
        "group describe g",
        "group reset g --to 0",
        "group delete g",
        "schema infer t",
        "schema check t --live",
        "status",
        "flush",
        "rebuild t",
        "retail produce",
        "retail consume",
    ] {
        assert_says(
            &shell.run(command).error(),
            &["no broker is listening", &address],
        );
    }
}

#[test]
fn address_comes_from_the_flag_then_the_variables_then_the_env_file() {
    let shell = shell();
    let error = |arguments: &str, broker: Option<&str>| {
        let mut command = shell.command(arguments);
        command
            .env_remove("BROKER")
            .envs(broker.map(|it| ("BROKER", it)));
        Running::new(&mut command, b"").wait().error()
    };
    let [(_a, advertised), (_b, variable), (_c, flag)] = [(); 3].map(|()| deaf_port());
    for end in ["\n", "\r\n", "\r"] {
        let url = r#"ADVERTISED_LISTENER_URL="tcp://${ADDRESS}""#;
        shell.write(
            ".env",
            format!("\u{feff}ADDRESS={advertised}{end}{end}{url}"),
        );
        assert_says(&error("status", None), &[&advertised]);
    }
    assert_says(&error("status", Some(&variable)), &[&variable]);
    let with_flag = format!("status --broker tcp://{flag}");
    assert_says(&error(&with_flag, Some(&variable)), &[&flag]);
}

#[test]
fn help_of_every_command_has_examples() {
    let (shell, mut commands, mut seen) = (shell(), vec![String::new()], 0);
    while let Some(command) = commands.pop() {
        let help = shell.run(&format!("{command} --help")).ok();
        assert_says(&help, &["Examples:", &format!("lake{command}")]);
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        let names = listed.map_while(|line| line.split_whitespace().next());
        commands.extend(
            names
                .filter(|name| *name != "help")
                .map(|name| format!("{command} {name}")),
        );
        seen += 1;
    }
    assert!(seen > 25, "only {seen} commands were found");
}

#[test]
fn bash_completes_a_flag() {
    let script = "set +u; eval \"$(lake completions bash)\"
        COMP_WORDS=(lake cat produce --key) COMP_CWORD=3; _lake lake --key produce; echo $COMPREPLY";
    let completed = Running::new(&mut shell().script(script), b"").wait();
    assert_eq!(completed.ok(), "--key-field\n");
}

#[test]
fn seed_fixes_the_events() {
    let shell = shell();
    let print = |seed| {
        let flags = "--print --count 100 --start 2026-03-01T09:00:00Z --rate 0.01";
        shell
            .run(&format!("retail produce {flags} --seed {seed}"))
            .ok()
    };
    assert_eq!(print(1), shell.read(ORDERS));
    assert_ne!(print(2), print(1));
    for order in json_lines(&print(2)) {
        let number = |name: &str| order[name].as_f64().unwrap();
        assert!((number("unit_price") * number("quantity") - number("total_amount")).abs() < 1e-9);
    }
}

#[test]
fn check_passes_the_samples_and_lists_each_bad_record() {
    let shell = shell();
    for topic in ["orders", "clickstream"] {
        let checked = shell.run(&format!("schema check {topic} etc/data/{topic}.jsonl"));
        assert_says(&checked.ok(), &["100 records checked"]);
    }
    let clicks = "{\"user_id\":\"u\",\"event_type\":\"e\"}\n{\"user_id\":7,\"event_type\":\"e\"}\n{\"event_type\":null}";
    let checked = shell.feed("schema check clickstream", clicks);
    assert_says(
        &checked.stdout,
        &["line 2", "user_id", "line 3", "event_type"],
    );
    assert_says(&checked.error(), &["2 of 3 records"]);
}

#[test]
fn check_takes_a_new_field_and_refuses_a_new_type() {
    let shell = shell();
    let schema = shell.read("etc/schema/orders.json");
    let with_coupon = r#""coupon": {"type": "string"}, "order_id": {"#;
    shell.write("next.json", schema.replace(r#""order_id": {"#, with_coupon));
    let checked = shell.run(&format!("schema check orders {ORDERS} --schema next.json"));
    assert_says(&checked.ok(), &["coupon", "added", "100 records checked"]);

    shell.write("next.json", schema.replace("integer", "number"));
    let error = shell.run("schema check orders --schema next.json").error();
    assert_says(&error, &["would refuse", "quantity"]);
}

#[test]
fn inferred_schema_accepts_its_samples_and_gives_typed_columns() {
    let shell = shell();
    let samples = r#"
        {"id": 1, "price": 2, "at": "2026-03-01T09:00:00Z", "tags": [], "note": null}
        {"id": 2, "price": 2.5, "at": "2026-03-01T10:00:00+01:00", "tags": ["a"], "note": "n", "gift": true}"#;
    shell.write(
        "etc/schema/sales.json",
        shell.feed("schema infer", samples).ok(),
    );
    shell.feed("schema check sales", samples).ok();
    let columns = &shell.run("schema list sales --json").json()[0]["columns"];
    assert_eq!(
        pluck(columns, "/name"),
        json!(["id", "price", "at", "tags", "note", "gift"])
    );
    let types = json!([
        "int64",
        "double",
        "timestamp",
        "list<string>",
        "string",
        "boolean"
    ]);
    assert_eq!(pluck(columns, "/type"), types);
}
