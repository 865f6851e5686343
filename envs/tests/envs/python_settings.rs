//! The builders of Python envs give the settings that a file does.

use serde_json::{from_value, json, to_value};
use thorndike_envs::gymnasium::{Channels, Gymnasium, PettingZoo};

#[test]
fn gymnasium() {
    let built = Gymnasium::from_entry_point("shop:Shop").index_arg("rank");
    let built = built.channels(Channels::Last).vectorized(true).mask(false);
    let written = json!({"entry_point": "shop:Shop", "index_arg": "rank", "channels": "Last",
        "vectorized": true, "mask": false});
    assert_eq!(
        to_value(built).unwrap(),
        to_value(from_value::<Gymnasium>(written).unwrap()).unwrap()
    );
}

#[test]
fn petting_zoo() {
    let built = PettingZoo::from_entry_point("duel:Duel").index_arg("rank");
    let built = built.channels(Channels::First).parallel(false).mask(false);
    let written = json!({"entry_point": "duel:Duel", "index_arg": "rank", "channels": "First",
        "parallel": false, "mask": false});
    assert_eq!(
        to_value(built).unwrap(),
        to_value(from_value::<PettingZoo>(written).unwrap()).unwrap()
    );
}
