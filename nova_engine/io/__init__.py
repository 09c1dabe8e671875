"""Reading images: FITS files, pictures, their error and mask planes, and their WCS."""
