//! What PyTorch's float16 ResNet-18 step becomes on a 910A.

use jumar::ir::Family;
use jumar::{Graph, Pipeline, Target};

#[test]
fn feature_maps_stay_blocked_from_the_image_to_the_final_pooling() {
    let graph: Graph = include_str!("../../benches/graphs/resnet18.jir").parse().unwrap();
    let program = Pipeline::default().compile(&graph, &Target::new("Ascend910A".parse().unwrap())).unwrap();
    let nodes_of = |family| program.graph().nodes().map(|(_, node)| node).filter(move |node| node.family() == family);
    assert_eq!(nodes_of(Family::Permute).count(), 0);

    let converted = nodes_of(Family::Conversion).map(|node| &node.types[0]);
    let maps = converted.filter(|ty| matches!(ty.shape[..], [256, _, height, _] if height > 3));
    assert_eq!(maps.map(|ty| ty.shape.to_vec()).collect::<Vec<_>>(), [[256, 3, 224, 224]]);
}
