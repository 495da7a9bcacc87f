"""The former place of `HospitalSettings`, which is now in `clinic_node.settings`."""

from clinic_node.settings import HospitalSettings as HospitalSettings
