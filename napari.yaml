name: napari-nova
display_name: Nova
contributions:
  commands:
    - id: napari-nova.panel
      title: Open the Nova panel
      python_name: nova_napari.dock:NovaDock
    - id: napari-nova.read_fits
      title: Read a FITS image
      python_name: nova_napari.reader:get_reader
    - id: napari-nova.sample_survey
      title: Simulate a survey field
      python_name: nova_napari.sample_data:survey
    - id: napari-nova.sample_crowded
      title: Simulate a crowded field
      python_name: nova_napari.sample_data:crowded
    - id: napari-nova.sample_nebula
      title: Simulate a nebula
      python_name: nova_napari.sample_data:nebula
    - id: napari-nova.sample_hubble
      title: Load the Hubble deep field
      python_name: nova_napari.sample_data:hubble_deep_field
    - id: napari-nova.write_catalogue
      title: Save the catalogue
      python_name: nova_napari.writer:write_catalogue
  writers:
    - command: napari-nova.write_catalogue
      display_name: Nova catalogue
      layer_types: ["vectors"]
      filename_extensions: [".fits", ".ecsv", ".csv", ".vot", ".reg"]
  widgets:
    - command: napari-nova.panel
      display_name: Source finder
  readers:
    - command: napari-nova.read_fits
      filename_patterns: ["*.fits", "*.fit", "*.fts", "*.fz", "*.fits.gz", "*.fit.gz", "*.fts.gz", "*.fits.bz2"]
  sample_data:
    - command: napari-nova.sample_hubble
      key: hubble_deep_field
      display_name: Hubble deep field
    - command: napari-nova.sample_survey
      key: survey
      display_name: Stars and galaxies (simulated)
    - command: napari-nova.sample_crowded
      key: crowded
      display_name: Crowded field (simulated)
    - command: napari-nova.sample_nebula
      key: nebula
      display_name: Nebula (simulated)

