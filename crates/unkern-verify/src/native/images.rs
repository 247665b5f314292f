//! Images and samplers on an OpenCL driver.

use std::ptr;

use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::error_codes::ClError;
use opencl3::memory::{self, CL_MEM_COPY_HOST_PTR, CL_MEM_READ_WRITE};
use opencl3::types::{CL_BLOCKING, cl_image_desc, cl_image_format, cl_mem};
use unkern_ir::ImageKind;
use unkern_ir::image::{Image, Sampler};

/// The first of OpenCL's constants for address modes, and the first for filters.
const ADDRESS_NONE: u32 = 0x1130;
const FILTER_NEAREST: u32 = 0x1140;

/// An image with these texels. One that lies in a buffer takes them from `buffer`.
pub fn create(
    context: &Context,
    image: &Image,
    texels: &mut [u8],
    buffer: cl_mem,
) -> Result<memory::Image, ClError> {
    let format = cl_image_format {
        image_channel_order: image.order.code(),
        image_channel_data_type: image.channel_type.code(),
    };
    let (flags, host, buffer) = match image.kind {
        ImageKind::Image1dBuffer => (0, ptr::null_mut(), buffer),
        _ => (CL_MEM_COPY_HOST_PTR, texels.as_mut_ptr().cast(), ptr::null_mut()),
    };
    let has = |holds: bool, size: u32| if holds { size as usize } else { 0 };
    let description = cl_image_desc {
        image_type: match image.kind {
            ImageKind::Image1d => memory::CL_MEM_OBJECT_IMAGE1D,
            ImageKind::Image1dBuffer => memory::CL_MEM_OBJECT_IMAGE1D_BUFFER,
            ImageKind::Image1dArray => memory::CL_MEM_OBJECT_IMAGE1D_ARRAY,
            ImageKind::Image2d | ImageKind::Image2dDepth => memory::CL_MEM_OBJECT_IMAGE2D,
            ImageKind::Image2dArray | ImageKind::Image2dArrayDepth => {
                memory::CL_MEM_OBJECT_IMAGE2D_ARRAY
            }
            ImageKind::Image3d => memory::CL_MEM_OBJECT_IMAGE3D,
        },
        image_width: image.size[0] as usize,
        image_height: has(image.kind.dimensions() > 1, image.size[1]),
        image_depth: has(image.kind.dimensions() > 2, image.size[2]),
        image_array_size: has(image.kind.is_array(), image.depth()),
        image_row_pitch: 0,
        image_slice_pitch: 0,
        num_mip_levels: 0,
        num_samples: 0,
        buffer,
    };
    // SAFETY: `texels` has all the image's bytes, which the driver copies.
    unsafe {
        memory::Image::create(context, CL_MEM_READ_WRITE | flags, &format, &description, host)
    }
}

/// Fills `texels`, which has room for all.
pub fn read(
    queue: &CommandQueue,
    (image, object): &(Image, memory::Image),
    texels: &mut [u8],
) -> Result<(), ClError> {
    let (origin, region) = ([0; 3], image.size.map(|it| it as usize));
    let to = texels.as_mut_ptr().cast();
    // SAFETY: the read blocks, and is as long as the image.
    unsafe {
        queue.enqueue_read_image(
            object,
            CL_BLOCKING,
            origin.as_ptr(),
            region.as_ptr(),
            0,
            0,
            to,
            &[],
        )
    }
    .map(drop)
}

#[allow(deprecated, reason = "its replacement is missing from drivers for OpenCL 1.2")]
pub fn sampler(context: &Context, sampler: Sampler) -> Result<memory::Sampler, ClError> {
    let addressing = ADDRESS_NONE + sampler.addressing as u32;
    let filter = FILTER_NEAREST + u32::from(sampler.is_linear);
    memory::Sampler::create(context, sampler.is_normalized.into(), addressing, filter)
}
