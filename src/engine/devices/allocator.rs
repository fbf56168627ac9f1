//! Whether one node's devices can meet all of a pod's requests at once.

use super::inventory::{Inventory, Judgement, Published};
use super::selector::Verdict;
use crate::name::Name;
use crate::objects::{Attribute, DeviceClass, DeviceConstraint, DeviceOption, qualified};

/// For one node. A search that runs out counts as a fit.
const MOST_STEPS: usize = 2000;
/// In one claim, as the API server allows.
const MOST_DEVICES: usize = 32;

/// One way to meet a request.
pub struct Way<'a> {
    pub option: &'a DeviceOption,
    pub class: &'a DeviceClass,
    /// Each with a number of its own in the pod. All the devices under one share its attribute's value.
    pub constraints: Vec<(usize, &'a DeviceConstraint)>,
}

/// How far a device gets with one way, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing<'a> {
    OtherClass,
    Unselected(&'a str),
    SelectorFails(&'a str),
    Tainted,
    Taken,
    Free,
}

impl<'a> Way<'a> {
    pub fn standings(&self, inventory: &Inventory, devices: &[&Published]) -> Vec<Standing<'a>> {
        let [of_class, own] =
            [&self.class.spec.selectors, &self.option.selectors].map(|selectors| inventory.judge(selectors, devices));
        devices
            .iter()
            .zip(of_class)
            .zip(own)
            .map(|((device, of_class), own)| self.standing(device, of_class, own))
            .collect()
    }

    fn standing(&self, published: &Published, of_class: Judgement<'a>, own: Judgement<'a>) -> Standing<'a> {
        let is_repelled =
            || published.device.taints.iter().any(|own| own.effect != "None" && own.repels(&self.option.tolerations));
        match (of_class, own) {
            ((Verdict::Refuses, _), _) => Standing::OtherClass,
            ((Verdict::Fails, Some(source)), _) | (_, (Verdict::Fails, Some(source))) => {
                Standing::SelectorFails(source)
            }
            (_, (Verdict::Refuses, Some(source))) => Standing::Unselected(source),
            _ if is_repelled() => Standing::Tainted,
            _ if published.is_taken && !self.option.admin_access => Standing::Taken,
            _ => Standing::Free,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Met,
    Unmet,
    /// The search came to a selector that fails, which ends the scheduler's try on every node.
    GivenUp,
}

/// `least` is the standing that a device needs: `Taken` asks what a node with no pods could do.
pub fn allocate(inventory: &Inventory, requests: &[Vec<Way>], devices: &[&Published], least: Standing) -> Outcome {
    let choice = |way| {
        let standings = Way::standings(way, inventory, devices);
        let usable: Vec<usize> = (0..devices.len()).filter(|device| standings[*device] >= least).collect();
        let count =
            way.option.wanted().unwrap_or_else(|| standings.iter().filter(|own| **own >= Standing::Tainted).count());
        let is_tried = |published: &Published| !published.is_taken || way.option.wanted().is_none();
        let fails = standings
            .iter()
            .zip(devices)
            .any(|(own, device)| matches!(own, Standing::SelectorFails(_)) && is_tried(device));
        Choice { way, usable, count, fails }
    };
    let choices: Vec<Vec<Choice>> = requests.iter().map(|ways| ways.iter().map(choice).collect()).collect();
    // A request for all devices has its selectors run before the search.
    let has_failed = choices.iter().flatten().any(|choice| choice.fails && choice.way.option.wanted().is_none());
    let mut search = Search { devices, in_use: Vec::new(), values: Vec::new(), steps: 0, has_failed };
    let is_hopeless = choices.iter().any(|own| !own.iter().any(Choice::has_enough));
    match search.meet(&choices) && !is_hopeless {
        _ if search.has_failed => Outcome::GivenUp,
        true => Outcome::Met,
        false => Outcome::Unmet,
    }
}

struct Choice<'a> {
    way: &'a Way<'a>,
    usable: Vec<usize>,
    count: usize,
    fails: bool,
}

impl Choice<'_> {
    fn has_enough(&self) -> bool {
        (1..=self.usable.len().min(MOST_DEVICES)).contains(&self.count)
    }
}

struct Search<'a> {
    devices: &'a [&'a Published<'a>],
    in_use: Vec<usize>,
    /// By the constraint's number.
    values: Vec<(usize, &'a Attribute)>,
    steps: usize,
    has_failed: bool,
}

impl<'a> Search<'a> {
    fn meet(&mut self, requests: &[Vec<Choice>]) -> bool {
        let Some((choices, rest)) = requests.split_first() else { return true };
        choices.iter().any(|choice| {
            self.has_failed |= choice.fails && !choice.has_enough();
            self.has_failed || (choice.has_enough() && self.take(choice, &choice.usable, choice.count, rest))
        })
    }

    fn take(&mut self, choice: &Choice, from: &[usize], count: usize, rest: &[Vec<Choice>]) -> bool {
        if count == 0 {
            return self.meet(rest);
        }
        for (place, device) in from.iter().enumerate().take((from.len() + 1).saturating_sub(count)) {
            self.steps += 1;
            let before = (self.in_use.len(), self.values.len());
            if self.steps > MOST_STEPS
                || (self.add(choice.way, *device) && self.take(choice, &from[place + 1..], count - 1, rest))
            {
                return true;
            }
            self.in_use.truncate(before.0);
            self.values.truncate(before.1);
        }
        false
    }

    fn add(&mut self, way: &Way, device: usize) -> bool {
        let published = self.devices[device];
        if self.in_use.contains(&device) && !way.option.admin_access {
            return false;
        }
        self.in_use
            .extend((!published.device.allow_multiple_allocations && !way.option.admin_access).then_some(device));
        way.constraints.iter().all(|(number, constraint)| {
            let Some(value) = attribute(published, &constraint.match_attribute) else { return false };
            self.values.push((*number, value));
            self.values.iter().all(|(other, own)| other != number || *own == value)
        })
    }
}

fn attribute<'a>(published: &Published<'a>, name: &Name) -> Option<&'a Attribute> {
    let (domain, short) = qualified(name, published.driver);
    let attributes = &published.device.attributes;
    attributes.get(name).or_else(|| attributes.get(short).filter(|_| *published.driver == domain))
}
