"""The codes that lego takes for a DNS provider, and the names that other ACME clients use."""

from difflib import get_close_matches

LEGO = "4.35.2"  # the version that the helper downloads, and that accepts these codes
# Without `manual`, which waits for somebody at a terminal.
_CODES = """
    acme-dns acmedns active24 alidns aliesa allinkl alwaysdata anexia artfiles arvancloud auroradns
    autodns axelname azion azure azuredns baiducloud beget binarylane bindman bluecat bluecatv2
    bookmyname brandit bunny checkdomain civo clouddns cloudflare cloudns cloudru cloudxns com35
    conoha conohav3 constellix corenetworks cpanel czechia ddnss derak desec designate digitalocean
    directadmin dnsexit dnshomede dnsimple dnsmadeeasy dnspod dnsupdate dode domainnameshop
    domeneshop dreamhost duckdns dyn dyndnsfree dynu easydns edgecenter edgedns edgeone efficientip
    epik eurodns excedo exec exoscale f5xc fastdns freemyip gandi gandiv5 gcloud gcore gigahostno
    glesys godaddy googledomains gravity hetzner hostingde hostinger hostingnl hosttech httpnet
    httpreq huaweicloud hurricane hyperone ibmcloud iij iijdpf infoblox infomaniak internetbs inwx
    ionos ionoscloud ipv64 ispconfig ispconfigddns iwantmyname jdcloud joker keyhelp leaseweb liara
    lightsail limacity linode linodev4 liquidweb loopia luadns mailinabox manageengine metaname
    metaregistrar mijnhost mittwald myaddr mydnsjp mythicbeasts namecheap namedotcom namesilo
    namesurfer nearlyfreespeech neodigit netcup netlify netnod nicmanager nicru nifcloud njalla
    nodion ns1 octenium onecloudru onlinenet oraclecloud otc ovh pdns plesk porkbun rackspace
    rainyun rcodezero regfish regru rfc2136 rimuhosting route53 safedns sakuracloud scaleway
    selectel selectelv2 selfhostde servercow shellrent simply sonic spaceship stackpath syse
    technitium tencentcloud timewebcloud todaynic transip ucloud ultradns uniteddomains variomedia
    vegadns vercel versio vinyldns virtualname vkcloud volcengine vscale vultr webnames webnamesca
    webnamesru websupport wedos westcn yandex yandex360 yandexcloud zoneedit zoneee zonomi
"""
CODES = frozenset(_CODES.split())
_NAMES_IN_OTHER_CLIENTS = {
    "ali": "alidns",
    "aws": "route53",
    "cf": "cloudflare",
    "dgon": "digitalocean",
    "dp": "dnspod",
    "gandi_livedns": "gandiv5",
    "gd": "godaddy",
    "google": "gcloud",
    "he": "hurricane",
    "nsupdate": "rfc2136",
    "powerdns": "pdns",
}


def guess_code(name: str) -> str | None:
    """Guesses lego's code from another name: acme.sh writes dns_cf, certbot dns-cloudflare."""
    bare = name.lower().removeprefix("dns_").removeprefix("dns-")
    return _NAMES_IN_OTHER_CLIENTS.get(bare) or next(
        iter(get_close_matches(bare, CODES, 1, 0.75)), None
    )
