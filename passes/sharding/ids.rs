//! Positions in the tables of sharding, a type for each table.

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),+ $(,)?) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(std::num::NonZeroU32);

        impl $name {
            /// Counted from 1 inside, so that an `Option` of it takes no more room.
            pub fn new(index: usize) -> Self {
                Self(std::num::NonZeroU32::MIN.saturating_add(index as u32))
            }

            pub fn index(self) -> usize {
                self.0.get() as usize - 1
            }
        }
    )+};
}
pub(super) use ids;

ids! {
    /// A global type with its layout.
    TypeId,
    RuleId,
    /// A strategy together with the rule that it is for.
    StrategyId,
    TemplateId,
}
