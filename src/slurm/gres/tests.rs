use std::fs;
use std::os::unix::fs::symlink;

use super::*;
use GresLayout::{Detected, InDoubt, Listed, Unlisted};

const TWO_TYPES: &str = "Name=gpu Type=a File=/none/nvidia[0-1]\n\
                         Name=gpu Type=B File=/none/nvidia[3,2]\n\
                         Name=gpu Type=a File=/none/nvidia4";

/// `DIR` in a text stands for the folder, in which `slot0` and `nvidia1` lead to `nvidia7` and `nvidia6`.
fn layout_of(files: &[(&str, &str)]) -> GresLayout {
    let folder = tempfile::tempdir().unwrap();
    let dir = folder.path();
    fs::create_dir(dir.join("more")).unwrap();
    for (link, target) in [("slot0", "nvidia7"), ("nvidia1", "nvidia6")] {
        fs::write(dir.join(target), "").unwrap();
        symlink(target, dir.join(link)).unwrap();
    }
    for (name, text) in files {
        fs::write(dir.join(name), text.replace("DIR", dir.to_str().unwrap())).unwrap();
    }
    layout(&dir.join("slurm.conf"), "n1", true)
}

fn order(gres_conf: &str) -> GresLayout {
    layout_of(&[("gres.conf", gres_conf)])
}

fn order_under(gres: &str, gres_conf: &str) -> GresLayout {
    let nodes = format!("NodeName=DEFAULT Gres={gres}\nNodeName=n0 Gres=gpu:1\nNodeName=n[1-2]");
    layout_of(&[("slurm.conf", &nodes), ("gres.conf", gres_conf)])
}

#[test]
fn files_keep_their_order_and_other_nodes_lines_are_left_out() {
    let text = "# GPUs\r\nNodeName=n[1-2] NAME = gpu \\\r\n file=/none/nvidia[6-7,0]\r\n\r\n\
                NodeName=n3 Name=gpu File=/none/nvidia1\r\n\
                Name=shard File=/none/nvidia6\r\nName=gpu File=/none/nvidia2 # last\n\
                Name=gpu MultipleFiles=/none/dri/card1,/none/nvidia4";
    assert_eq!(order(text), Listed(vec![6, 7, 0, 2, 4]));
}

#[test]
fn types_come_in_the_order_and_number_of_slurm_conf() {
    for (gres, minors) in [
        ("gpu:5", vec![0, 1, 3, 2, 4]),
        ("gpu:a:3,gpu:b:2", vec![0, 1, 4, 3, 2]),
        (
            "shard:8,gpu:b:2(S:0,1),gpu:A:no_consume:3",
            vec![3, 2, 0, 1, 4],
        ),
        ("gpu:b,gpu:a:2", vec![3, 0, 1]),
        ("gpu:a:1,gpu:b:2,gpu:a:2", vec![0, 1, 4, 3, 2]),
    ] {
        assert_eq!(order_under(gres, TWO_TYPES), Listed(minors), "{gres}");
    }
}

#[test]
fn each_kind_of_detection_has_its_own_order() {
    let unlisted = |count, order| Unlisted { count, order };
    let files = "Name=gpu File=/none/nvidia[3,1]";
    for (gres_conf, expected) in [
        (
            "AutoDetect=NVML".into(),
            unlisted(Some(2), DetectionOrder::Pci),
        ),
        (
            "AutoDetect=nvidia".into(),
            unlisted(Some(2), DetectionOrder::Minor),
        ),
        (
            "AutoDetect=full".into(),
            unlisted(Some(2), DetectionOrder::Either),
        ),
        (format!("AutoDetect=nvml\n{files}"), Detected(vec![3, 1])),
        (format!("AutoDetect=nvidia\n{files}"), Listed(vec![1, 3])),
        (
            format!("NodeName=n1 AutoDetect=off {files}\nAutoDetect=nvml"),
            Listed(vec![3, 1]),
        ),
    ] {
        assert_eq!(order_under("gpu:2", &gres_conf), expected, "{gres_conf}");
    }
}

#[test]
fn a_link_is_the_gpu_that_it_leads_to() {
    assert_eq!(
        order("Name=gpu File=DIR/slot0,DIR/nvidia1"),
        Listed(vec![7, 6])
    );
}

#[test]
fn a_nested_include_is_looked_for_beside_slurm_conf_first() {
    let mut files = vec![
        ("slurm.conf", "ClusterName=Big\nInclude more/%c.conf"),
        ("more/big.conf", "NodeName=n1 Gres=gpu:b:2,gpu:a:3"),
        ("gres.conf", "include more/outer.conf"),
        ("more/outer.conf", "Include inner.conf"),
        ("more/inner.conf", "Name=gpu Type=a File=/none/nvidia5"),
    ];
    assert_eq!(layout_of(&files), Listed(vec![5]));
    files.push(("inner.conf", TWO_TYPES));
    assert_eq!(layout_of(&files), Listed(vec![3, 2, 0, 1, 4]));
}

#[test]
fn an_order_that_cannot_be_known_is_not_guessed() {
    for layout in [
        order(TWO_TYPES),
        order_under("gpu:c:5", TWO_TYPES),
        order("Include missing.conf\nName=gpu File=/none/nvidia0"),
        order("Include gres.conf"),
        order("Name=gpu File=/none/dri/card[0-1]"),
        order("AutoDetect=rsmi"),
        order("AutoDetect=nvml\nName=gpu File=DIR/slot0"),
        order_under("gpu:4", "AutoDetect=nvml\nName=gpu File=/none/nvidia3"),
    ] {
        assert!(matches!(layout, InDoubt(_)), "{layout:?}");
    }
}
