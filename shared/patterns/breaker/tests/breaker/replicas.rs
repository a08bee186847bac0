use breaker::Replicas;

fn order(replicas: &Replicas<char>) -> String {
    replicas.in_turn().collect()
}

#[test]
fn each_call_starts_one_further_along_and_meets_each_replica_once() {
    let replicas: Replicas<_> = "abc".chars().collect();
    let clone = replicas.clone();
    assert_eq!([&replicas, &clone, &replicas, &clone].map(order), ["abc", "bca", "cab", "abc"]);
}

#[test]
fn a_preferred_replica_is_first_for_the_next_call_only() {
    let replicas: Replicas<_> = "abc".chars().collect();
    replicas.prefer(replicas.in_turn().last().unwrap());
    assert_eq!([order(&replicas), order(&replicas)], ["cab", "abc"]);
}

#[test]
fn with_no_replicas_there_is_nothing_to_try() {
    assert_eq!(order(&Replicas::from_iter([])), "");
}
