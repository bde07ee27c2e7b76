//! Refuses a schema under which some record could overflow the validator's stack, or whose
//! references multiply the work on one value.

use jsonschema_graph::{Edge, NodeId, Position, SchemaGraph};

use super::text::MAX_DEPTH;

/// How many subschemas may be open at once. This many fit a stack of 2 MB in a debug build.
const MAX_OPEN_SUBSCHEMAS: usize = 640;

/// How many subschemas may apply to one value, counting each once for every way to it.
const MAX_APPLIED_SUBSCHEMAS: usize = 100_000;

pub(super) fn check(graph: &SchemaGraph<'_>) -> Result<(), String> {
    // The validator goes round a cycle on one value once. Each cycle comes after those it reaches.
    let components = graph.components_by(in_place);
    let mut cycles: Vec<_> = graph.nodes().map(|node| components.of(node)).collect();
    cycles.sort_unstable();
    cycles.dedup();
    let cycles: Vec<_> = cycles
        .into_iter()
        .map(|cycle| components.members(cycle))
        .collect();

    if deepest(graph, &cycles) > MAX_OPEN_SUBSCHEMAS {
        return Err(format!(
            "references and combinations can nest more than {MAX_OPEN_SUBSCHEMAS} subschemas deep"
        ));
    }
    if widest(graph, &cycles) > MAX_APPLIED_SUBSCHEMAS {
        return Err(format!(
            "more than {MAX_APPLIED_SUBSCHEMAS} subschemas apply to one value"
        ));
    }
    Ok(())
}

fn in_place(edge: &Edge<'_>) -> bool {
    edge.position == Position::Instance
}

/// The most subschemas that any one applies to its own value.
fn widest(graph: &SchemaGraph<'_>, cycles: &[&[NodeId]]) -> usize {
    let mut applied = vec![0; graph.nodes().count()];
    for members in cycles {
        let edges = members
            .iter()
            .flat_map(|&node| graph.edges(node))
            .filter(|edge| in_place(edge));
        let count = edges
            .map(|edge| applied[edge.target.index()])
            .fold(members.len(), usize::saturating_add);
        members
            .iter()
            .for_each(|node| applied[node.index()] = count);
    }
    applied.into_iter().max().unwrap_or(0)
}

/// The longest chain of subschemas that a record within the nesting limit can open.
fn deepest(graph: &SchemaGraph<'_>, cycles: &[&[NodeId]]) -> usize {
    // For each subschema, the longest chain from it over a value one level less deep.
    let mut shallower = vec![0; graph.nodes().count()];
    for _ in 0..=MAX_DEPTH {
        let mut chains = vec![0; shallower.len()];
        for members in cycles {
            let edges = members.iter().flat_map(|&node| graph.edges(node));
            let onward = edges
                .map(|edge| if in_place(edge) { &chains } else { &shallower }[edge.target.index()]);
            let longest = members.len() + onward.max().unwrap_or(0);
            members
                .iter()
                .for_each(|node| chains[node.index()] = longest);
        }
        if chains == shallower {
            break;
        }
        shallower = chains;
    }
    shallower[graph.root().index()]
}
