#![cfg_attr(fuzzing, no_main)]

unkern_fuzz::target!(unkern_fuzz::hexagon);
