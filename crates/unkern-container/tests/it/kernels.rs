use unkern_container::{AddressSpace, CodeObject, Feature, HiddenArgument, ValueKind};

use crate::{DATA_SOURCE, PALETTE, REDUCTION, SAXPY, compile};

#[test]
fn descriptor_and_metadata_are_decoded() {
    let object = CodeObject::parse(SAXPY).unwrap();
    assert_eq!(
        (object.version, object.processor.mach, object.processor.xnack),
        (4, 0x2c, Feature::Any)
    );
    let [kernel] = &object.kernels[..] else { panic!("expected one kernel") };
    let descriptor = kernel.descriptor;
    assert_eq!(
        (descriptor.user_sgpr_count, descriptor.wave_size(), descriptor.workitem_id_dimensions),
        (8, 64, 1)
    );
    let user = descriptor.user_sgprs;
    assert!(
        user.private_segment_buffer
            && user.dispatch_ptr
            && user.kernarg_segment_ptr
            && !user.queue_ptr
    );
    assert_eq!(descriptor.system_sgprs.workgroup_id, [true, false, false]);
    assert!(descriptor.ieee_mode && descriptor.dx10_clamp);
    let arguments = &kernel.metadata.as_ref().unwrap().arguments;
    let x = &arguments[2];
    assert_eq!(
        (x.name.as_deref(), x.type_name.as_deref(), x.offset, x.is_const),
        (Some("x"), Some("float*"), 8, true)
    );
    assert_eq!((x.kind, x.address_space), (ValueKind::GlobalBuffer, Some(AddressSpace::Global)));
    assert_eq!(arguments[4].hidden(), Some(HiddenArgument::GlobalOffsetX));
}

#[test]
fn version_5_hidden_arguments_are_all_known() {
    let object = CodeObject::parse(REDUCTION).unwrap();
    assert_eq!((object.version, object.kernels[0].descriptor.wave_size()), (5, 32));
    let hidden: Vec<_> = object.kernels[0]
        .metadata
        .iter()
        .flat_map(|m| &m.arguments)
        .filter_map(|a| a.hidden())
        .collect();
    assert!(
        hidden.contains(&HiddenArgument::GroupSizeX) && !hidden.contains(&HiddenArgument::Unknown)
    );
}

#[test]
fn functions_and_constants_are_found() {
    let object = CodeObject::parse(PALETTE).unwrap();
    assert_eq!(
        object.functions().map(|function| &*function.name).collect::<Vec<_>>(),
        ["blend", "palette"]
    );
    let levels = object.symbols.iter().find(|symbol| symbol.name == "levels").unwrap();
    assert_eq!(object.image.bytes(levels.address + 4, 4), Some(&[18, 0, 0, 0][..]));
    assert_eq!(levels.size, 32);
}

#[test]
fn every_build_gives_the_kernels_in_file_order() {
    for option in ["-c", "-Wl,--strip-all", "-g", "-ffunction-sections", "-mcode-object-version=6"]
    {
        let bytes = compile(DATA_SOURCE, &[option]);
        let object = CodeObject::parse(&bytes).unwrap();
        assert_eq!(
            object.kernels.iter().map(|kernel| &kernel.name).collect::<Vec<_>>(),
            ["zebra", "aardvark"],
            "{option}"
        );
        assert_eq!(
            object.kernels[1].metadata.as_ref().unwrap().reqd_workgroup_size,
            Some([8, 4, 2])
        );
        for kernel in &object.kernels {
            let s_endpgm = 0xbf81_0000_u32.to_le_bytes();
            assert!(
                object.image.bytes(kernel.address, kernel.size).unwrap().ends_with(&s_endpgm),
                "{option}"
            );
        }
    }
}

#[test]
fn feature_flags_follow_the_version() {
    let mut bytes = compile(DATA_SOURCE, &["-mcpu=gfx90a:sramecc+:xnack-"]);
    assert_eq!(CodeObject::parse(&bytes).unwrap().processor.feature_suffix(), ":sramecc+:xnack-");
    (bytes[8], bytes[49]) = (1, 1);
    let object = CodeObject::parse(&bytes).unwrap();
    assert_eq!((object.version, object.processor.feature_suffix().as_str()), (3, ":xnack+"));
}
