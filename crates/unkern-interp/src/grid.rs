//! The shape of a launch, and the work-items in it.

use unkern_ir::Query;

/// Sizes in work-items. Unused dimensions have size one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    pub dimensions: u32,
    pub global: [u32; 3],
    pub local: [u32; 3],
    pub offset: [u64; 3],
}

/// A work-item, by numbers that count along the first dimension first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct WorkItem {
    pub group: u64,
    /// Its place in the group.
    pub index: u32,
}

fn coordinate(number: u64, sizes: [u32; 3], axis: usize) -> u64 {
    let below: u64 = sizes[..axis].iter().map(|&size| u64::from(size)).product();
    number / below % u64::from(sizes[axis])
}

impl Grid {
    /// A launch in one dimension.
    pub const fn line(global: u32, local: u32) -> Self {
        Self { dimensions: 1, global: [global, 1, 1], local: [local, 1, 1], offset: [0; 3] }
    }

    /// Says why no kernel can be launched with this shape, if that is so.
    pub fn check(&self) -> Result<(), String> {
        for (global, local) in self.global.into_iter().zip(self.local) {
            if global == 0 || local == 0 {
                return Err("a size of the launch is zero".to_owned());
            }
            if !global.is_multiple_of(local) {
                return Err(format!(
                    "the global size {global} is not a multiple of the local size {local}"
                ));
            }
        }
        let items = self.global.iter().try_fold(1_u64, |all, &size| all.checked_mul(size.into()));
        items.map(drop).ok_or_else(|| "the launch has more than 2^64 work-items".to_owned())
    }

    pub fn groups(&self) -> [u32; 3] {
        [0, 1, 2].map(|axis| self.global[axis] / self.local[axis])
    }

    pub fn group_count(&self) -> u64 {
        self.groups().into_iter().map(u64::from).product()
    }

    pub fn group_size(&self) -> u32 {
        self.local.into_iter().fold(1, u32::saturating_mul)
    }

    pub fn global_id(&self, item: WorkItem) -> [u64; 3] {
        [0, 1, 2].map(|axis| self.query(item, Query::GlobalId, axis))
    }

    /// The work-item with a global id, if the launch has it.
    pub fn item_at(&self, global_id: [u64; 3]) -> Option<WorkItem> {
        let mut item = WorkItem::default();
        for axis in (0..3).rev() {
            let id = u32::try_from(global_id[axis].checked_sub(self.offset[axis])?).ok()?;
            (id < self.global[axis]).then_some(())?;
            let local = self.local[axis];
            item.group = item.group * u64::from(self.groups()[axis]) + u64::from(id / local);
            item.index = item.index * local + id % local;
        }
        Some(item)
    }

    pub(crate) fn query(&self, item: WorkItem, what: Query, axis: usize) -> u64 {
        match what {
            Query::LocalId => coordinate(item.index.into(), self.local, axis),
            Query::GroupId => coordinate(item.group, self.groups(), axis),
            Query::LeftOver => 0,
            Query::LocalSize | Query::EnqueuedLocalSize => self.local[axis].into(),
            Query::NumGroups | Query::FullGroups => self.groups()[axis].into(),
            Query::GlobalSize => self.global[axis].into(),
            Query::GlobalOffset => self.offset[axis],
            Query::GlobalId => {
                let start = self.query(item, Query::GroupId, axis) * u64::from(self.local[axis]);
                (start + self.query(item, Query::LocalId, axis)).wrapping_add(self.offset[axis])
            }
            Query::WorkDim => self.dimensions.into(),
        }
    }
}
